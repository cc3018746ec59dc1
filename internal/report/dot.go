package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// DOT draws the plan for Graphviz: a cluster for each kernel, and a box for each stage. Without
// newrank, Graphviz fails to lay out many clusters.
func (p Plan) DOT() string {
	var nodes, edges strings.Builder
	n, ids := p.names(), map[*Stage]int{}
	drawn := map[*Buffer]bool{}
	oval := func(b *Buffer) string {
		if !drawn[b] {
			drawn[b] = true
			fmt.Fprintf(&edges, "\t%s [shape=ellipse, fillcolor=%q, label=%s];\n", n.buffers[b], "#e3eefa", label(n.describe(b)))
		}
		return n.buffers[b]
	}
	for _, program := range p {
		for i, k := range program.Kernels {
			heading := []string{n.heading(k)}
			if i == 0 && len(p) > 1 {
				heading = slices.Concat(heading, []string{"on " + program.Device}, program.Before)
			}
			fmt.Fprintf(&nodes, "\tsubgraph cluster_%d {\n\t\tlabel=%s; labeljust=l; style=filled; color=\"#f0ede4\";\n", n.kernels[k], label(heading...))
			for _, s := range k.Stages {
				ids[s] = len(ids) + 1
				fmt.Fprintf(&nodes, "\t\ts%d [label=%s];\n", ids[s], label(slices.Concat([]string{s.heading()}, wrapped(work(s)), lines(s))...))
				for _, in := range s.Inputs {
					switch {
					case in.From == nil:
						fmt.Fprintf(&edges, "\t%s -> s%d;\n", oval(in.Buffer), ids[s])
					case in.Apart == "":
						fmt.Fprintf(&edges, "\ts%d -> s%d [label=%s];\n", ids[in.From], ids[s], label(n.describe(in.Buffer)))
					default:
						why := append([]string{n.describe(in.Buffer)}, wrapped(in.Apart)...)
						fmt.Fprintf(&edges, "\ts%d -> s%d [color=firebrick, fontcolor=firebrick, label=%s];\n", ids[in.From], ids[s], label(why...))
					}
				}
				for _, out := range s.Outputs {
					if out.Role == Result {
						fmt.Fprintf(&edges, "\ts%d -> %s;\n", ids[s], oval(out))
					}
				}
			}
			nodes.WriteString("\t}\n")
		}
	}
	return fmt.Sprintf(`digraph plan {
	graph [newrank=true, fontname=Helvetica, fontsize=11, labelloc=t, label=%s];
	node [fontname=Helvetica, fontsize=11, shape=box, style=filled, fillcolor=white];
	edge [fontname=Helvetica, fontsize=10];
%s%s}
`, label(p.summary()), &nodes, &edges)
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// label quotes lines so that Graphviz shows them as they are.
func label(lines ...string) string {
	quoted := make([]string, len(lines))
	for i, line := range lines {
		quoted[i] = " " + escapes.Replace(strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, line)) + " "
	}
	return `"` + strings.Join(quoted, `\n`) + `"`
}

// wrapped breaks text into short lines.
func wrapped(text string) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if n := len(lines); n > 0 && len(lines[n-1])+len(word) < 32 {
			lines[n-1] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
