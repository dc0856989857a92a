package compute

import (
	"fmt"
	"slices"

	"github.com/crown/crown/internal/gpu/hal"
)

// gpuMemory is whole words, and at least one, since shaders and copies take nothing less.
type gpuMemory struct {
	hal.Range
	gpu  gpu
	size int    // that was asked for
	copy []byte // on the host, if it has been viewed since it last changed
}

const word = 4

func wholeWords(size int) int { return (size + word - 1) / word * word }

func (g gpu) alloc(size int) (memory, error) {
	m := &gpuMemory{Range: hal.Range{Size: max(wholeWords(size), word)}, gpu: g, size: size}
	if most := min(g.Info().BindingBytes, mostBytes); m.Size > most {
		return nil, fmt.Errorf("it takes %d bytes, and %v binds at most %d", size, g, most)
	}
	if err := g.Reserve(m.Size); err != nil {
		return nil, err
	}
	err := g.Turn(func(driver hal.Driver) error {
		b, err := driver.Alloc(m.Size, hal.OnDevice)
		if err != nil {
			return err
		}
		m.Buffer = b
		return hal.RunOnce(driver, []hal.Step{{Ranges: []hal.Range{m.Range}}}, nil)
	})
	if err != nil {
		m.free()
		return nil, err
	}
	return m, nil
}

func (m *gpuMemory) free() {
	_ = m.gpu.Turn(func(hal.Driver) error {
		if m.Buffer != nil {
			m.Buffer.Close()
		}
		return nil
	})
	_ = m.gpu.Reserve(-m.Size) // There is always room for less.
}

func (m *gpuMemory) write(data []byte) error {
	return m.stage(data, func(part []byte, own, staged hal.Range, move func(from, to hal.Range) error) error {
		if last := own.Size - word; len(part) < own.Size { // The rest of the last word stays as it is.
			if err := move(own.From(last), staged.From(last)); err != nil {
				return err
			}
		}
		copy(staged.Bytes(), part)
		return move(staged, own)
	})
}

func (m *gpuMemory) read(data []byte) error {
	return m.stage(data, func(part []byte, own, staged hal.Range, move func(from, to hal.Range) error) error {
		err := move(own, staged)
		if err == nil {
			copy(part, staged.Bytes())
		}
		return err
	})
}

// stage cuts data into parts, and pairs the words that hold each on the device with as many that the host can see.
func (m *gpuMemory) stage(data []byte, each func(part []byte, own, staged hal.Range, move func(from, to hal.Range) error) error) error {
	const most = 8 << 20
	if len(data) == 0 {
		return nil
	}
	return m.gpu.Turn(func(driver hal.Driver) error {
		staging, err := driver.Alloc(min(wholeWords(len(data)), most), hal.Staging)
		if err != nil {
			return err
		}
		defer staging.Close()
		move := func(from, to hal.Range) error {
			return hal.RunOnce(driver, []hal.Step{{Ranges: []hal.Range{from, to}}}, nil)
		}
		rest := m.Range
		for part := range slices.Chunk(data, most) {
			size := wholeWords(len(part))
			if err := each(part, rest.First(size), hal.Range{Buffer: staging, Size: size}, move); err != nil {
				return err
			}
			rest = rest.From(size)
		}
		return nil
	})
}

func (m *gpuMemory) view() ([]byte, error) {
	if m.copy == nil {
		data := make([]byte, m.size)
		if err := m.read(data); err != nil {
			return nil, err
		}
		m.copy = data
	}
	return m.copy, nil
}

func (m *gpuMemory) changed() { m.copy = nil }
