package puts

const terms = 4

// cubic is a polynomial's coefficients, the constant first.
type cubic [terms]float64

func (c *cubic) at(x float64) float64 { return c[0] + x*(c[1]+x*(c[2]+x*c[3])) }

// regression gathers the normal equations of a least-squares cubic.
type regression struct {
	powers   [2*terms - 1]float64 // sums of xⁿ
	weighted [terms]float64       // sums of y·xⁿ
}

func (r *regression) add(x, y float64) {
	power := 1.0
	for n := range r.powers {
		r.powers[n] += power
		if n < terms {
			r.weighted[n] += y * power
		}
		power *= x
	}
}

// solve uses Gaussian elimination, which needs no pivoting on these equations.
// With too few points for a cubic it fits a lower degree.
func (r *regression) solve() cubic {
	var matrix [terms][terms]float64
	for i := range terms {
		copy(matrix[i][:], r.powers[i:])
	}
	right := r.weighted

	rank := 0
	for ; rank < terms && matrix[rank][rank] > 1e-9*r.powers[2*rank]; rank++ {
		for i := rank + 1; i < terms; i++ {
			factor := matrix[i][rank] / matrix[rank][rank]
			for j := rank; j < terms; j++ {
				matrix[i][j] -= factor * matrix[rank][j]
			}
			right[i] -= factor * right[rank]
		}
	}

	var fit cubic
	for i := rank - 1; i >= 0; i-- {
		for j := i + 1; j < rank; j++ {
			right[i] -= matrix[i][j] * fit[j]
		}
		fit[i] = right[i] / matrix[i][i]
	}
	return fit
}
