// Command lull lists devices, and inspects and converts checkpoints. `lull help` has
// its usage.
package main

import (
	"errors"
	"io"
	"log"
	"os"
)

const usage = `usage:
  lull devices         list the devices that open, and say why CUDA does not
  lull inspect FILE    list the tensors of a PyTorch, safetensors or NumPy file
  lull convert IN OUT  write them as OUT: .safetensors, .npz or .npy`

func main() {
	log.SetFlags(0)
	if err := run(os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(w io.Writer, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "devices":
		return devices(w)
	case len(args) == 2 && args[0] == "inspect":
		return inspect(w, args[1])
	case len(args) == 3 && args[0] == "convert":
		return convert(w, args[1], args[2])
	case len(args) == 1 && (args[0] == "help" || args[0] == "-h" || args[0] == "--help"):
		_, err := io.WriteString(w, usage+"\n")
		return err
	}
	return errors.New(usage)
}
