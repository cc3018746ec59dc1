package nn

import "math"

// Schedule gives the learning rate of each step, counted from 0:
//
//	adam.Rate = schedule(i)
type Schedule func(step int) float64

// progress returns how much of so many steps is done, from 0 to 1.
func progress(step, steps int) float64 {
	if step >= steps {
		return 1
	}
	return float64(max(step, 0)) / float64(max(steps, 1))
}

// LinearRate goes straight from one rate to another over some steps, and stays there.
func LinearRate(from, to float64, steps int) Schedule {
	return func(step int) float64 { return from + (to-from)*progress(step, steps) }
}

// CosineRate is LinearRate along half a cosine.
func CosineRate(from, to float64, steps int) Schedule {
	return func(step int) float64 { return to + (from-to)*(1+math.Cos(math.Pi*progress(step, steps)))/2 }
}

// StepRate multiplies a rate by factor after every so many steps.
func StepRate(from, factor float64, every int) Schedule {
	return func(step int) float64 { return from * math.Pow(factor, float64(step/max(every, 1))) }
}

// Warmup rises evenly to the first rate of s over some steps, and then follows s.
func (s Schedule) Warmup(steps int) Schedule {
	return func(step int) float64 { return s(max(step-steps, 0)) * progress(step+1, steps+1) }
}
