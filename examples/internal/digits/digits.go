// Package digits embeds 1,797 handwritten digits of 8×8 pixels.
//
// They are the test set of "Optical Recognition of Handwritten Digits" by
// E. Alpaydin and C. Kaynak (1998, UCI Machine Learning Repository), in the copy
// that scikit-learn ships.
package digits

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/csv"
	"strconv"
)

//go:embed digits.csv.gz
var file []byte

// The sizes of the data.
const (
	Pixels  = 64
	Classes = 10
)

// Set is some of the images.
type Set struct {
	Images []float32 // Pixels for each, from 0 to 1
	Labels []int64
}

// Load returns the images for which keep, given the row's number, is true.
func Load(keep func(row int) bool) (set Set, err error) {
	text, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return set, err
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return set, err
	}
	for i, row := range rows {
		if !keep(i) {
			continue
		}
		for column, field := range row {
			n, err := strconv.ParseInt(field, 10, 64)
			switch {
			case err != nil:
				return set, err
			case column < Pixels:
				set.Images = append(set.Images, float32(n)/16)
			default:
				set.Labels = append(set.Labels, n)
			}
		}
	}
	return set, nil
}
