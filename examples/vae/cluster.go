package main

import (
	"context"
	"fmt"
	"os"

	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

const (
	restarts      = 8
	maxIterations = 100
)

func unit(x ops.Tensor) ops.Tensor {
	return x.Div(x.Square().Sum(-1).Sqrt().MaximumScalar(1e-30).Unsqueeze(-1))
}

// cluster groups the rows by the cosine distance of their codes, and writes the result.
func (j *job) cluster(ctx context.Context) (best []int64, err error) {
	var pieces []ops.Tensor
	if err := j.inOrder(ctx, func(x ops.Tensor) error {
		pieces = append(pieces, j.state.Model.Encode(x))
		return txn.New().Keep(pieces[len(pieces)-1]).Commit(ctx)
	}); err != nil {
		return nil, err
	}
	codes := ops.Concat(0, pieces...)
	codes = unit(codes.Sub(codes.Mean(0)))
	if err := txn.New().Keep(codes).Release(pieces...).Commit(ctx); err != nil {
		return nil, err
	}

	random, least := ops.NewRand(j.dev, 1), 3.0
	var distances []float32
	for range restarts {
		centres, err := kMeans(ctx, codes, codes.Take(0, random.Perm(codes.Dim(0)).Slice(0, 0, j.k)))
		if err != nil {
			return nil, err
		}
		var clusters []int64
		var each []float32
		var mean float64
		cosines := codes.MatMul(centres.Transpose(0, 1))
		distance := cosines.Max(1).Neg().AddScalar(1)
		if err := txn.New().Read(cosines.ArgMax(1), &clusters).Read(distance, &each).Read(distance.Mean(), &mean).Commit(ctx); err != nil {
			return nil, err
		}
		if mean < least {
			best, distances, least = clusters, each, mean
		}
	}
	text := []byte("row\tcluster\tdistance\n")
	for row, c := range best {
		text = fmt.Appendf(text, "%d\t%d\t%.4f\n", row, c, max(distances[row], 0))
	}
	return best, os.WriteFile(j.path("clusters.tsv"), text, 0o666)
}

// kMeans moves centres on the unit sphere until they rest. One with no rows stays where it is.
func kMeans(ctx context.Context, codes, first ops.Tensor) (ops.Tensor, error) {
	centres := ops.NewVar(first)
	for i, moved := 0, float32(1); i < maxIterations && moved > 1e-6; i++ {
		old := centres.Value()
		next := unit(old.MulScalar(1e-6).IndexAdd(0, codes.MatMul(old.Transpose(0, 1)).ArgMax(1), codes))
		if err := txn.New().Set(centres, next).Read(next.Sub(old).Abs().Max(), &moved).Commit(ctx); err != nil {
			return ops.Tensor{}, err
		}
	}
	return centres.Value(), nil
}
