package report

import (
	"html"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestGraphvizShowsAUsersTextAsItIs(t *testing.T) {
	if _, err := exec.LookPath("dot"); err != nil && os.Getenv("CI") == "" {
		t.Skip("Graphviz is not installed")
	}
	const line = `a"];b->c[x="\N\l&amp;<i>\`
	k := &Kernel{}
	k.Stages = []*Stage{{Kernel: k, Kind: "map", Ops: []Op{{Name: "Neg", Call: "Neg", Line: line}}}}
	cmd := exec.Command("dot", "-Tsvg")
	cmd.Stdin = strings.NewReader(Plan{{Kernels: []*Kernel{k}}}.DOT())
	svg, err := cmd.Output()
	if err != nil || !strings.Contains(html.UnescapeString(string(svg)), line+" Neg") || strings.Contains(string(svg), `class="edge"`) {
		t.Fatalf("%v:\n%s", err, svg)
	}
}
