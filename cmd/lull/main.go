// Command lull answers questions about lull on this machine.
//
//	lull devices    list the devices that open, and say why CUDA does not
package main

import (
	"errors"
	"io"
	"log"
	"os"
)

const usage = `usage:
  lull devices    list the devices that open, and say why CUDA does not`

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
	case len(args) == 1 && (args[0] == "help" || args[0] == "-h" || args[0] == "--help"):
		_, err := io.WriteString(w, usage+"\n")
		return err
	}
	return errors.New(usage)
}
