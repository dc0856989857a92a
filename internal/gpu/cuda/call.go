package cuda

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"

	"github.com/crown/crown/internal/sys/dylib"
)

// A version is the newest CUDA that a driver supports, as 1000 × major + 10 × minor.
type version int

func (v version) String() string { return fmt.Sprintf("CUDA %d.%d", v/1000, v%1000/10) }

// leastVersion is the first with cuGraphInstantiateWithFlags. It came with driver 470.
const leastVersion version = 11040

// load starts the driver. It remembers nothing, since the system does: a second load is a lookup.
func load() (*functions, version, error) {
	name, ok := map[string]string{"linux": "libcuda.so.1", "windows": "nvcuda.dll"}[runtime.GOOS]
	if !ok {
		return nil, 0, fmt.Errorf("%w: there is none for %s", errNoDriver, runtime.GOOS)
	}
	library, err := dylib.Open(name)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errNoDriver, err)
	}
	api := new(functions)
	lacks := api.bind(library)
	if api.Init == nil || api.DriverGetVersion == nil || api.GetErrorName == nil || api.GetErrorString == nil {
		return nil, 0, fmt.Errorf("%w: %s has no %s", errNoDriver, name, lacks)
	}
	// A box with no GPU should not be told to update its driver, so the version comes second.
	if err := api.Init(0); err != nil {
		return nil, 0, err
	}
	var number int32
	if err := api.DriverGetVersion(&number); err != nil {
		return nil, 0, err
	}
	switch newest := version(number); {
	case newest < leastVersion:
		return nil, 0, fmt.Errorf("the driver is for %v, and the least that will do is %v: %s", newest, leastVersion, update)
	case lacks != "":
		return nil, 0, fmt.Errorf("%s is for %v, but has no %s: %s", name, newest, lacks, reinstall)
	default:
		return api, newest, nil
	}
}

func symbol(f reflect.StructField) string { return "cu" + f.Name + f.Tag.Get("version") }

// bind sets each field that the library has a function for, and returns the first symbol that it lacks.
//
// Calls go through reflection so that they are typed, and so that whatever they point to is on the heap, where it does
// not move. That costs little beside the driver's own work, and a replay makes only four.
func (api *functions) bind(library uintptr) (lacks string) {
	for field, value := range reflect.ValueOf(api).Elem().Fields() {
		address, err := dylib.Symbol(library, symbol(field))
		if err != nil {
			lacks = cmp.Or(lacks, symbol(field))
			continue
		}
		value.Set(reflect.MakeFunc(field.Type, func(args []reflect.Value) []reflect.Value {
			var err error
			if code := call(address, args); code != 0 {
				err = &failure{api, "cu" + field.Name, code}
			}
			return []reflect.Value{reflect.ValueOf(&err).Elem()}
		}))
	}
	return lacks
}

func call(address uintptr, args []reflect.Value) result {
	words := make([]uintptr, len(args))
	for i, arg := range args {
		switch {
		case arg.CanInt():
			words[i] = uintptr(arg.Int())
		case arg.CanUint():
			words[i] = uintptr(arg.Uint())
		default:
			words[i] = arg.Pointer()
		}
	}
	code := dylib.Call(address, words...)
	runtime.KeepAlive(args)
	return result(code) // the register's upper half is undefined
}
