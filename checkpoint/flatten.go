package checkpoint

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/lullgraph/lull/checkpoint/internal/pickle"
	"github.com/lullgraph/lull/ops"
)

// The limits of a pickle's content, in which one list may stand many times.
const (
	maxDepth     = 100
	maxVisits    = 2 << 20
	maxNameBytes = 64 << 20
)

// view is a tensor whose storage has yet to be found.
type view struct {
	entry
	key string
}

// flattener names the tensors and the plain values in a pickle.
type flattener struct {
	values  map[string]plain
	views   []*view
	classes map[string]string // of each storage, by its key

	open              []pickle.Value // the containers that the walk is inside
	visits, nameBytes int
	err               error
}

func (r *Reader) flatten(name string, v pickle.Value) (*flattener, error) {
	f := &flattener{values: r.values, classes: map[string]string{}}
	f.walk(name, v)
	return f, f.err
}

func join(name, part string) string {
	if name == "" {
		return part
	}
	return name + "." + part
}

func classOf(o *pickle.Object) pickle.Global {
	class, _ := o.Class.(pickle.Global)
	return class
}

func (f *flattener) walk(name string, v pickle.Value) {
	f.visits, f.nameBytes = f.visits+1, f.nameBytes+len(name)
	if f.err == nil && (f.visits > maxVisits || f.nameBytes > maxNameBytes || len(f.open) > maxDepth) {
		f.err = damaged("its content is past the limit of %d values, %d bytes of names or a depth of %d", maxVisits, maxNameBytes, maxDepth)
	}
	switch v := v.(type) {
	case bool, int64, float64, string:
		f.values[name] = v
	case *big.Int:
		if v.BitLen() <= 4096 { // printing takes long for more
			f.values[name] = v.String()
		}
	case *pickle.List, *pickle.Object:
		if f.err != nil || slices.Contains(f.open, v) {
			return
		}
		f.open = append(f.open, v)
		if list, ok := v.(*pickle.List); ok {
			f.list(name, list.Items)
		} else {
			f.object(name, v.(*pickle.Object))
		}
		f.open = f.open[:len(f.open)-1]
	}
}

func (f *flattener) list(name string, items []pickle.Value) {
	for i := 0; i < len(items) && f.err == nil; i++ {
		f.walk(join(name, fmt.Sprint(i)), items[i])
	}
}

func (f *flattener) pairs(name string, pairs []pickle.Value) {
	for i := 0; i+1 < len(pairs) && f.err == nil; i += 2 {
		part := fmt.Sprint(i / 2)
		switch key := pairs[i].(type) {
		case bool, int64, float64, string:
			part = fmt.Sprint(key)
		default:
			f.walk(join(name, part+".key"), key)
		}
		f.walk(join(name, part), pairs[i+1])
	}
}

func (f *flattener) object(name string, o *pickle.Object) {
	class, args := classOf(o), o.Args
	if class == "torch._tensor._rebuild_from_type_v2" && len(args) > 2 { // a subclass, or a tensor with attributes
		inner, _ := args[2].(*pickle.List)
		if inner != nil {
			f.walk(name, &pickle.Object{Class: args[0], Args: inner.Items})
			return
		}
	}
	state, _ := o.State.(*pickle.Object)
	switch short := lastName(class); {
	case class == pickle.Persistent:
		if s, ok := storageOf(o); ok {
			f.tensor(name, []pickle.Value{o, int64(0), &pickle.List{Items: args[4:5]}, &pickle.List{Items: []pickle.Value{int64(1)}}}, storageTypes[s.class].dtype)
		}
	case len(args) > 0 && (strings.HasPrefix(short, "_rebuild_parameter") || strings.HasPrefix(string(class), "torch.jit._pickle.")):
		f.walk(name, args[0])
	case short == "_rebuild_tensor" || short == "_rebuild_tensor_v2" || short == "_rebuild_tensor_v3":
		f.rebuilt(name, short, args)
	case strings.HasPrefix(string(class), "torch.") && (strings.HasPrefix(short, "_rebuild") || short == "_load_from_bytes"):
		f.refuse(name, unsupported("a sparse, quantised or other special tensor (%s); save a plain one", short), args)
	case state != nil && slices.ContainsFunc(state.Pairs, func(key pickle.Value) bool { text, _ := key.(string); return text == "_parameters" }):
		f.err = unsupported("it is a whole pickled model, which only its Python code can rebuild; save model.state_dict() instead")
	case class == "collections.OrderedDict": // whose state is only the versions of modules
		if len(args) == 1 { // Python 2 passed a list of pairs
			f.oldPairs(name, args[0])
		}
		f.pairs(name, o.Pairs)
	case strings.HasPrefix(string(class), "numpy."), class == "_codecs.encode":
	default:
		f.list(name, slices.Concat(args, o.Items))
		f.pairs(name, o.Pairs)
		f.walk(name, o.State)
	}
}

func (f *flattener) oldPairs(name string, v pickle.Value) {
	list, _ := v.(*pickle.List)
	for i := 0; list != nil && i < len(list.Items) && f.err == nil; i++ {
		f.visits++
		if pair, ok := list.Items[i].(*pickle.List); ok && len(pair.Items) == 2 {
			f.pairs(name, pair.Items)
		} else {
			f.walk(join(name, fmt.Sprint(i)), list.Items[i])
		}
	}
}

// refuse lists a tensor that cannot be loaded, and notes the storages among its parts,
// since the legacy format does not give their sizes.
func (f *flattener) refuse(name string, why error, parts []pickle.Value) {
	before, values := len(f.views), f.values
	f.values = map[string]plain{}
	f.list(name, parts)
	f.views, f.values = append(f.views[:before], &view{entry: entry{Info: Info{Name: name, Err: why}}}), values
}

// rebuilt reads the arguments storage, offset, shape and strides, and in later versions
// requires_grad, hooks, for the third a type, and flags.
func (f *flattener) rebuilt(name, version string, args []pickle.Value) {
	var s storage
	ok := len(args) >= 4
	if ok {
		s, ok = storageOf(args[0])
	}
	dtype, typeName, flags := storageTypes[s.class].dtype, s.class, 6
	if version == "_rebuild_tensor_v3" && len(args) > 6 {
		dtype, typeName, flags = 0, lastName(args[6]), 7
		for _, d := range safetensorsTypes {
			if d.String() == typeName {
				dtype = d
			}
		}
	}
	var set *pickle.Object
	if len(args) > flags {
		set, _ = args[flags].(*pickle.Object)
	}
	switch {
	case !ok:
		f.refuse(name, unsupported("a tensor whose storage is not in the file as torch.save puts it"), args)
	case dtype == 0:
		f.refuse(name, unsupported("the type %q", typeName), args)
	case set != nil && len(set.Pairs) > 0:
		f.refuse(name, unsupported("a tensor with a pending negation; save t.resolve_neg()"), args)
	default:
		f.tensor(name, args, dtype)
	}
}

func (f *flattener) tensor(name string, args []pickle.Value, dtype ops.DType) {
	s, _ := storageOf(args[0])
	f.classes[s.key] = s.class
	offset, ok := args[1].(int64)
	v := &view{entry{Info: Info{Name: name, DType: dtype, Shape: ints(args[2])}, strides: ints(args[3])}, s.key}
	if !ok || v.Shape == nil || v.strides == nil || min(offset, s.offset) < 0 || max(offset, s.offset) > 1<<56 {
		f.err = damaged("tensor %q has no offset, shape or strides", name)
	} else if v.offset = (offset + s.offset) * int64(dtype.Size()); dtype == 0 {
		v.Err = unsupported("the type %q", s.class)
	}
	f.views = append(f.views, v)
}

// ints returns nil unless v is a short list of integers.
func ints(v pickle.Value) []int {
	list, ok := v.(*pickle.List)
	if !ok || len(list.Items) > 64 {
		return nil
	}
	numbers := make([]int, len(list.Items))
	for i, item := range list.Items {
		n, ok := item.(int64)
		if !ok || n > math.MaxInt || n < math.MinInt {
			return nil
		}
		numbers[i] = int(n)
	}
	return numbers
}
