package main

const (
	strike = 40
	rate   = 0.06
)

type option struct {
	spot, volatility float64
	years            int
	published        float64
}

// table is the finite-difference column of Table 1 in F. A. Longstaff and
// E. S. Schwartz, "Valuing American Options by Simulation: A Simple
// Least-Squares Approach", The Review of Financial Studies 14(1), 2001.
var table = []option{
	{36, 0.2, 1, 4.478}, {36, 0.2, 2, 4.840},
	{38, 0.2, 1, 3.250}, {38, 0.2, 2, 3.745},
	{40, 0.2, 1, 2.314}, {40, 0.2, 2, 2.885},
	{42, 0.2, 1, 1.617}, {42, 0.2, 2, 2.212},
	{44, 0.2, 1, 1.110}, {44, 0.2, 2, 1.690},
	{36, 0.4, 1, 7.101}, {36, 0.4, 2, 8.508},
	{38, 0.4, 1, 6.148}, {38, 0.4, 2, 7.670},
	{40, 0.4, 1, 5.312}, {40, 0.4, 2, 6.920},
	{42, 0.4, 1, 4.582}, {42, 0.4, 2, 6.248},
	{44, 0.4, 1, 3.948}, {44, 0.4, 2, 5.647},
}
