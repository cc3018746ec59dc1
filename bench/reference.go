package main

import (
	"math"
	"slices"
)

// The references are loops in float64 that use nothing of lull.

// array is an input, as rows of its last axis.
type array struct {
	data []float64
	cols int
}

func (a array) rows() int           { return len(a.data) / a.cols }
func (a array) row(i int) []float64 { return a.data[i*a.cols : (i+1)*a.cols] }

func (a array) transposed() array {
	t := array{make([]float64, len(a.data)), a.rows()}
	for i, v := range a.data {
		t.data[i%a.cols*t.cols+i/a.cols] = v
	}
	return t
}

// productAt returns element i of a·b.
func productAt(a, b array, i int) (sum float64) {
	for k, v := range a.row(i / b.cols) {
		sum += v * b.data[k*b.cols+i%b.cols]
	}
	return sum
}

func product(a, b array) array {
	c := array{make([]float64, a.rows()*b.cols), b.cols}
	for i := range a.rows() {
		out := c.row(i)
		for k, v := range a.row(i) {
			for j, u := range b.row(k) {
				out[j] += v * u
			}
		}
	}
	return c
}

func moments(x []float64) (mean, variance float64) {
	for _, v := range x {
		mean += v / float64(len(x))
	}
	for _, v := range x {
		variance += (v - mean) * (v - mean) / float64(len(x))
	}
	return mean, variance
}

func softmaxOf(x []float64) []float64 {
	out, top, sum := make([]float64, len(x)), slices.Max(x), 0.0
	for _, v := range x {
		sum += math.Exp(v - top)
	}
	for i, v := range x {
		out[i] = math.Exp(v-top) / sum
	}
	return out
}

func chainReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 {
		a, b, c := in[0].data[i], in[1].data[i], in[2].data[i]
		return max(a*b+c, 0)*0.5 + a - b*b
	}
}

func geluReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 {
		x := in[0].data[i]
		return 0.5 * x * (1 + math.Tanh(0.7978845608*(x+0.044715*x*x*x)))
	}
}

func softmaxReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 { return softmaxOf(in[0].row(i / in[0].cols))[i%in[0].cols] }
}

func layerNormReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 {
		mean, variance := moments(in[0].row(i / in[0].cols))
		return (in[0].data[i]-mean)/math.Sqrt(variance+1e-5)*in[1].data[i%in[0].cols] + in[2].data[i%in[0].cols]
	}
}

func statsReference(in []array) func(result, _ int) float64 {
	mean, variance := moments(in[0].data)
	results := []float64{mean, variance, slices.Min(in[0].data), slices.Max(in[0].data)}
	return func(result, _ int) float64 { return results[result] }
}

func nBodyReference(in []array) func(_, i int) float64 {
	return func(_, i int) (force float64) {
		p := in[0].row(i / 3)
		for j := range in[0].rows() {
			q, r2 := in[0].row(j), 0.01
			for k := range p {
				r2 += (p[k] - q[k]) * (p[k] - q[k])
			}
			force += (p[i%3] - q[i%3]) / (r2 * math.Sqrt(r2))
		}
		return force
	}
}

func heatReference(in []array) func(_, i int) float64 {
	var u func(steps, i, j int) float64
	u = func(steps, i, j int) float64 {
		if steps == 0 {
			return in[0].row(i)[j]
		}
		mid := u(steps-1, i+1, j+1)
		return mid + 0.1*(u(steps-1, i, j+1)+u(steps-1, i+2, j+1)+u(steps-1, i+1, j)+u(steps-1, i+1, j+2)-4*mid)
	}
	n := in[0].cols - 8
	return func(_, i int) float64 { return u(4, i/n, i%n) }
}

func matMulReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 { return productAt(in[0], in[1], i) }
}

func denseReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 { return max(productAt(in[0], in[1], i)+in[2].data[i%in[1].cols], 0) }
}

func attentionReference(in []array) func(_, i int) float64 {
	q, k, v := in[0], in[1], in[2]
	n := q.rows() / 8
	return func(_, i int) (sum float64) {
		first, scores := i/q.cols/n*n, make([]float64, n)
		for j := range scores {
			for d, x := range q.row(i / q.cols) {
				scores[j] += 0.125 * x * k.row(first + j)[d]
			}
		}
		for j, weight := range softmaxOf(scores) {
			sum += weight * v.row(first + j)[i%q.cols]
		}
		return sum
	}
}

func mlpReference(in []array) func(result, i int) float64 {
	labels, p := in[1], in[2:]
	layers := []array{in[0]}
	for l := range 3 {
		z := product(layers[l], p[2*l])
		for i := range z.data {
			if z.data[i] += p[2*l+1].data[i%z.cols]; l < 2 {
				z.data[i] = max(z.data[i], 0)
			}
		}
		layers = append(layers, z)
	}
	g, n, loss := layers[3], float64(labels.rows()), 0.0
	for i := range g.rows() {
		mean, _ := moments(labels.row(i))
		for j, probability := range softmaxOf(g.row(i)) {
			loss -= math.Log(probability) * labels.row(i)[j] / n
			g.row(i)[j] = (probability*mean*float64(g.cols) - labels.row(i)[j]) / n
		}
	}
	grads := make([]array, len(p))
	for l := 2; l >= 0; l-- {
		grads[2*l] = product(layers[l].transposed(), g)
		grads[2*l+1] = product(array{slices.Repeat([]float64{1}, g.rows()), g.rows()}, g)
		g = product(g, p[2*l].transposed())
		for i, v := range layers[l].data {
			if v <= 0 {
				g.data[i] = 0
			}
		}
	}
	return func(result, i int) float64 {
		if result == 0 {
			return loss
		}
		return p[result-1].data[i] - 0.01*grads[result-1].data[i]
	}
}

func tinyReference(in []array) func(_, i int) float64 {
	return func(_, i int) float64 { return 1 + (in[0].data[i]-1)*math.Pow(0.99, 50) }
}
