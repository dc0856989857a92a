package override

import (
	"cmp"
	"context"

	"github.com/crown/crown/internal/catalogue/gpu"
)

// GPU returns the code for a variant, if it has a file, given the code that was generated for the device. That is also
// the answer for an unedited file.
func (s *Set) GPU(ctx context.Context, language, variant string, generated []byte) (code []byte, ok bool, err error) {
	files := s.filesOf(key{language, variant})
	if len(files) == 0 {
		return nil, false, nil
	}
	if t := s.Taken(language, variant); t != nil {
		return t.Code, true, nil
	}
	t := &Taken{File: files[0], Code: generated}
	for _, f := range files {
		switch edited, err := f.Edited(generated); {
		case err != nil:
			return nil, false, err
		case edited && t.Edited:
			return nil, false, Errorf("%s and %s both differ from what is generated: remove the one that is not your edit", t.Path, f.Path)
		case edited:
			t.File, t.Edited = f, true
		}
	}
	if t.Edited {
		if t.Code, err = t.read(); err == nil && language == spirv {
			t.Code, err = module(ctx, t.File, t.Code, generated)
		}
		if err != nil {
			return nil, false, cmp.Or(ctx.Err(), err)
		}
	}
	return s.take(t).Code, true, nil
}

// isUsual reports whether the file's data is what a dump without --this-gpu has.
func (f File) isUsual(data []byte) bool {
	if f.Language == asm {
		return false
	}
	target := gpu.Usual(gpu.Language(f.Language))
	e, ok := target.Named(f.Variant)
	if !ok {
		return false
	}
	shader, err := e.Emit(target, nil)
	return err == nil && f.is(data, shader.Code)
}
