package cuda_test

import (
	"fmt"
	"log"

	_ "github.com/lullgraph/lull/backend/cuda"
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/ops"
)

// The same program runs on the first GPU, or on the CPU if there is none.
func Example() {
	dev, err := device.Open("")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	if why := dev.Fallback(); why != nil {
		log.Println("using", dev, "because", why)
	}
	fmt.Println(ops.Arange(dev, ops.Int32, 5).Square().Sum())
	// Output: 30
}
