package ops_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/ops"
)

func open() *device.Device {
	dev, err := device.Open("")
	if err != nil {
		log.Fatal(err)
	}
	return dev
}

func Example() {
	dev := open()
	defer dev.Close()
	x := ops.FromSlice(dev, []float32{1, 2, 3, 4, 6, 8}, 2, 3)
	fmt.Println(x.Sub(x.Mean(-1).Unsqueeze(-1)))
	fmt.Println(x.MatMul(x.Transpose(0, 1)).ArgMax(0))
	// Output:
	// [[-1.  0.  1.]
	//  [-2.  0.  2.]]
	// [1 1]
}

func ExampleGrad() {
	dev := open()
	defer dev.Close()
	x := ops.Scalar(dev, 2.0)
	slope := ops.Grad(x.PowScalar(3), x)[0]
	fmt.Println(slope, ops.Grad(slope.Mul(x), x)[0])
	// Output: 12.0 36.0
}

func ExampleTensor_Err() {
	dev := open()
	defer dev.Close()
	sum := ops.Ones(dev, ops.Float32, 2, 3).Add(ops.Ones(dev, ops.Float32, 4)).Sum()
	fmt.Println(errors.Is(sum.Err(), ops.ErrShape))
	// Output: true
}
