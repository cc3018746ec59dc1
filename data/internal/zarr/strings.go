package zarr

import (
	"encoding/json"
	"slices"

	"github.com/lullgraph/lull/internal/fault"
)

// maxStrings bounds an array of strings, which is read whole.
const maxStrings = 1 << 24

// Strings reads an array of strings with one axis.
func (n *Node) Strings(cache *Cache) ([]string, error) {
	var fill string
	if n.DataType.Name != "string" || len(n.Shape) != 1 || n.Shape[0] > maxStrings || json.Unmarshal(n.Fill, &fill) != nil {
		return nil, fault.Unsupported("%.40q of shape %v; a list of up to %d strings is", n.DataType.Name, n.Shape, maxStrings)
	}
	a, err := n.array(0, cache)
	if err != nil {
		return nil, err
	}
	// The box has a byte for each string, which tells a part its place.
	list, places := slices.Repeat([]string{fill}, n.Shape[0]), make([]byte, n.Shape[0])
	r := request{Array: a, leaf: func(_ *request, p *pipeline, from span, b box) error {
		// A chunk has a count, and then the length and the bytes of each string.
		data, err := p.unfilter(nil, from)
		if err != nil {
			return err
		} else if len(data) < 4 || word(data) != p.shape[0] {
			return fault.Damaged("it lacks %d strings", p.shape[0])
		}
		data = data[4:]
		for i := range b.shape[0] {
			if len(data) < 4 || word(data) < 0 || word(data) > len(data)-4 {
				return fault.Damaged("its strings are cut short")
			}
			list[len(places)-len(b.data)+i], data = string(data[4:][:word(data)]), data[4+word(data):]
		}
		return nil
	}}
	return list, r.read(box{corner: []int{0}, shape: n.Shape, data: places, strides: []int{1}, size: 1})
}
