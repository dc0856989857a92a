package compute

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/crown/crown/ir"
)

// Trial is a call on which to compare and time a kernel's programs. It reads the user's inputs, and has outputs of its own.
type Trial struct {
	Params []uint32
	Before [][]byte // what each of the user's buffers held

	kernel  *Kernel
	call    call
	outputs map[int]*Buffer // by slot
}

// Trial takes what [Kernel.Run] does.
func (k *Kernel) Trial(args ...any) (*Trial, error) {
	t := &Trial{kernel: k, outputs: map[int]*Buffer{}}
	err := k.while(func() (err error) {
		if t.call, err = k.bind(args); err != nil {
			return err
		}
		return k.check(t.call)
	})
	if err == nil {
		err = t.copyOutputs()
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Trial) copyOutputs() error {
	t.Params = t.call.params
	for i, b := range t.call.buffers {
		t.Before = append(t.Before, make([]byte, b.size()))
		if err := b.Read(t.Before[i]); err != nil {
			return err
		}
		if t.kernel.description.Arguments()[i].Access == ir.Output {
			own, err := b.device.Alloc(b.element, b.length)
			if err != nil {
				return err
			}
			t.outputs[i], t.call.buffers[i] = own, own
		}
	}
	return t.Reset()
}

// Reset gives the outputs the values of Before.
func (t *Trial) Reset() (err error) {
	for i, b := range t.outputs {
		err = errors.Join(err, b.Write(t.Before[i]))
	}
	return err
}

// Result returns the buffers as one call of a program leaves them. The inputs are those of Before.
func (t *Trial) Result(p *Program) ([][]byte, error) {
	err := t.Reset()
	if err == nil {
		_, err = t.run(p, false)
	}
	after := slices.Clone(t.Before)
	for i, b := range t.outputs {
		after[i] = make([]byte, b.size())
		err = errors.Join(err, b.Read(after[i]))
	}
	return after, err
}

// Time makes one call, on whatever the last has left in the outputs. A GPU times it by its own clock.
func (t *Trial) Time(p *Program) (time.Duration, error) { return t.run(p, true) }

func (t *Trial) run(p *Program, timed bool) (took time.Duration, err error) {
	err = t.kernel.while(func() (err error) {
		took, err = t.kernel.run(p, t.call, timed)
		return err
	})
	return took, err
}

// Close frees the outputs.
func (t *Trial) Close() (err error) {
	for _, b := range t.outputs {
		err = errors.Join(err, b.Close())
	}
	return err
}

// Result makes one call of a program on uploads of some buffers, and returns them as it leaves them.
func (k *Kernel) Result(p *Program, before [][]byte, params []uint32) (after [][]byte, err error) {
	t := &Trial{Before: before, kernel: k, call: call{params: params}, outputs: map[int]*Buffer{}}
	defer func() { err = errors.Join(err, t.Close()) }()
	for i, data := range before {
		b, err := k.device.Alloc(reflect.TypeFor[byte](), len(data))
		if err != nil {
			return nil, err
		}
		t.outputs[i], t.call.buffers = b, append(t.call.buffers, b)
	}
	return t.Result(p)
}
