package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // the formats that it reads
	_ "image/jpeg"
	_ "image/png"
	"math"
	"os"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/ops"
)

// The model was tested on the middle of pictures whose shorter side is scaled to this.
const (
	side, scaled = 224, 235
	maxPixels    = 100 << 20
	maxSide      = 1 << 15
)

// readPicture returns a file as the model's input, of shape (1, 3, side, side).
func readPicture(dev *device.Device, path string) (ops.Tensor, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return ops.Tensor{}, err
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	width, height := size.Width, size.Height
	if err == nil && (min(width, height) < 1 || max(width, height) > maxSide || width*height > maxPixels) {
		return ops.Tensor{}, fmt.Errorf("%s is %d × %d; the limits are %d a side and %d pixels", path, width, height, maxSide, maxPixels)
	}
	var picture image.Image
	if err == nil {
		picture, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return ops.Tensor{}, fmt.Errorf("%s is not a whole JPEG, PNG or GIF: %w", path, err)
	}
	pixels := make([]byte, 0, 3*width*height)
	for i := range width * height {
		c := color.NRGBAModel.Convert(picture.At(i%width, i/width)).(color.NRGBA)
		pixels = append(pixels, c.R, c.G, c.B)
	}
	x := ops.FromSlice(dev, pixels, height, width, 3).Permute(2, 0, 1).Cast(ops.Float64)
	x = resample(resample(x, min(width, height)).Transpose(1, 2), min(width, height)).Transpose(1, 2)
	mean, deviation := ops.FromSlice(dev, []float32{0.485, 0.456, 0.406}, 3, 1, 1), ops.FromSlice(dev, []float32{0.229, 0.224, 0.225}, 3, 1, 1)
	return x.Cast(ops.Float32).DivScalar(255).Sub(mean).Div(deviation).Unsqueeze(0), nil
}

// resample scales the last axis and crops its middle. It gives the bytes that Pillow's
// bicubic filter does, whose weights have 22 bits, so that the logits are PyTorch's.
func resample(x ops.Tensor, shorter int) ops.Tensor {
	n := x.Dim(-1)
	length := scaled * n / shorter
	step, first := float64(n)/float64(length), math.RoundToEven(float64(length-side)/2)
	centres := ops.Arange(x.Device(), ops.Float64, side).AddScalar(first + 0.5).MulScalar(step)
	d := ops.Arange(x.Device(), ops.Float64, n).AddScalar(0.5).Unsqueeze(1).Sub(centres).DivScalar(max(step, 1)).Abs().MinimumScalar(2)
	near := d.MulScalar(1.5).SubScalar(2.5).Mul(d).Mul(d).AddScalar(1)
	far := d.SubScalar(5).Mul(d).AddScalar(8).Mul(d).SubScalar(4).MulScalar(-0.5)
	weights := ops.Where(d.LtScalar(1), near, far)
	weights = weights.Div(weights.Sum(0)).MulScalar(1 << 22).Round().DivScalar(1 << 22)
	return x.MatMul(weights).AddScalar(0.5).Floor().ClipScalar(0, 255)
}
