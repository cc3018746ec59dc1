package txn_test

import (
	"fmt"
	"log"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

func ExampleTxn_Explain() {
	dev, err := device.Open("cpu:portable", device.Lines())
	if err != nil {
		log.Panic(err)
	}
	defer dev.Close()
	x := ops.FromSlice(dev, make([]float32, 4096*256), 4096, 256)
	w := ops.FromSlice(dev, make([]float32, 256*64), 256, 64)
	p := x.MatMul(w).Softmax(-1)
	y := p.Sub(p.Mean(0))

	plan, err := txn.New().Keep(y).Explain()
	if err != nil {
		log.Panic(err)
	}
	fmt.Print(plan)
	// Output:
	// kernels: 3; moved: 9.54 MB; peak: 3.17 MB beside what is stored
	// on cpu:portable
	// kernel 1 reads 4.26 MB, writes 1.06 MB
	//   matmul 4096×64×256: MatMul; in1 in2 → tile1
	//     explain_test.go:20 MatMul
	//   reduce 4096×64: Max; tile1 → tile2
	//     explain_test.go:20 Softmax
	//   reduce 4096×64: Sub Exp Sum; tile2 tile1 → tmp1 float32[4096], tmp2 float32[262144]
	//     explain_test.go:20 Softmax
	// kernel 2 reads 1.06 MB, writes 1.06 MB
	//   reduce 32×64×128: Div Sum; tmp1 tmp2 → tmp3 float32[262144], tmp4 float32[2048]
	//     explain_test.go:20 Softmax
	//     explain_test.go:21 Mean
	//     apart from kernel 1: it needs more of the result than one tile has
	//   reduce 64×32, in the tail: joins partial results; tmp4 → tmp5 float32[64]
	//   map 64, in the tail: Div; tmp5 → tmp6 float32[64]
	//     explain_test.go:21 Mean
	// kernel 3 reads 1.05 MB, writes 1.05 MB
	//   map 4096×64: Sub; tmp6 tmp3 → out1 float32[262144]
	//     explain_test.go:21 Sub
	//     apart from kernel 2: it needs that kernel's tail, which follows all its tiles
}
