package puts

import "math"

// Estimate sums the discounted payoffs of samples, each the mean of a path and its mirror.
type Estimate struct {
	Samples        int
	Sum, SumSquare float64
}

// Plus joins the estimates of independent blocks.
func (e Estimate) Plus(other Estimate) Estimate {
	return Estimate{e.Samples + other.Samples, e.Sum + other.Sum, e.SumSquare + other.SumSquare}
}

// Price is the mean payoff.
func (e Estimate) Price() float64 { return e.Sum / float64(e.Samples) }

// StandardError is that of Price.
func (e Estimate) StandardError() float64 {
	variance := (e.SumSquare - e.Sum*e.Price()) / float64(e.Samples-1)
	return math.Sqrt(variance / float64(e.Samples))
}

// price walks back from expiry. At each date it fits the value of holding on
// to the spot, and exercises on the paths where that pays more.
func (m Market) price(strike float64, brownian [][]float32) Estimate {
	pairs := len(brownian[0])
	discount := math.Exp(-m.Rate / DatesPerYear)
	// Spots and payoffs are in units of the strike. Path p's mirror is pairs+p.
	spots, payoffs := make([]float64, 2*pairs), make([]float64, 2*pairs)

	for date := len(brownian) - 1; date >= 0; date-- {
		years := float64(date+1) / DatesPerYear
		median := m.Spot / strike * math.Exp((m.Rate-m.Volatility*m.Volatility/2)*years)
		for p, w := range brownian[date] {
			shock := math.Exp(m.Volatility * float64(w))
			spots[p], spots[pairs+p] = median*shock, median/shock
		}

		var fit regression
		for p, spot := range spots {
			if spot < 1 {
				fit.add(1-spot, payoffs[p])
			}
		}
		holding := fit.solve() // zero at expiry, as every payoff is
		for p, spot := range spots {
			if exercise := 1 - spot; exercise > 0 && exercise > holding.at(exercise) {
				payoffs[p] = exercise
			}
			payoffs[p] *= discount
		}
	}

	estimate := Estimate{Samples: pairs}
	for p := range pairs {
		sample := strike * (payoffs[p] + payoffs[pairs+p]) / 2
		estimate.Sum += sample
		estimate.SumSquare += sample * sample
	}
	return estimate
}
