package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
)

// Each shard of a split model is a whole GGUF file with these keys and some of the tensors. The first also has the
// model's metadata. Nothing but its name leads from one shard to the others.
const (
	shardIndexKey   = "split.no" // from 0, whereas names count from 1
	shardCountKey   = "split.count"
	shardTensorsKey = "split.tensors.count"
)

const sameSplit = "the shards must all come from one download"

var shardName = regexp.MustCompile(`(?is)^(.*-)(\d{5})(-of-(\d{5})\.gguf)$`)

// A shard is what a file says of its place in a split model.
type shard struct{ number, count, tensors int }

func (m Metadata) shard() (s shard) {
	index, _ := m.Int(shardIndexKey)
	s.number = index + 1
	s.count, _ = m.Int(shardCountKey)
	s.tensors, _ = m.Int(shardTensorsKey)
	return s
}

func (s shard) String() string {
	if s.count < 2 {
		return "a model that is not split"
	}
	return fmt.Sprintf("shard %d of %d of a model with %d tensors", s.number, s.count, s.tensors)
}

// openShards opens the whole model of which the file at path is the given shard.
func openShards(path string, own shard) (*File, error) {
	if own.number < 1 || own.number > own.count {
		return nil, fmt.Errorf("%s: this claims to be %v: %s", path, own, corrupt)
	}
	// A link such as current.gguf leads to the shards. One that has a shard's name, as in the hub's cache, lies among them.
	if target, err := filepath.EvalSymlinks(path); err == nil && !shardName.MatchString(path) {
		path = target
	}
	name := shardName.FindStringSubmatch(path)
	if name == nil || name[2] != fmt.Sprintf("%05d", own.number) || name[4] != fmt.Sprintf("%05d", own.count) {
		return nil, fmt.Errorf("%s: this is %v, so its name must end in -%05d-of-%05d.gguf for the others to be found",
			path, own, own.number, own.count)
	}
	whole, homes := &File{}, map[string]string{}
	for want := (shard{1, own.count, own.tensors}); want.number <= own.count; want.number++ {
		if err := whole.addShard(fmt.Sprintf("%s%05d%s", name[1], want.number, name[3]), want, path, homes); err != nil {
			_ = whole.Close()
			return nil, err
		}
	}
	if len(whole.Tensors) != own.tensors {
		err := fmt.Errorf("%s: the %d shards hold %d tensors, but the model has %d: %s",
			path, own.count, len(whole.Tensors), own.tensors, sameSplit)
		_ = whole.Close()
		return nil, err
	}
	for _, key := range []string{shardIndexKey, shardCountKey, shardTensorsKey} {
		delete(whole.Meta, key)
	}
	return whole, nil
}

// addShard appends the shard at path, which the file named by the caller expects. homes gives each tensor's shard.
func (f *File) addShard(path string, want shard, named string, homes map[string]string) error {
	part, err := openOne(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing: it is shard %d of %d, and they must all be in one folder", path, want.number, want.count)
	} else if err != nil {
		return err
	}
	if want.number == 1 {
		f.Path, f.Meta = path, part.Meta
	}
	f.paths, f.mappings = append(f.paths, path), append(f.mappings, part.mappings...)
	if got := part.Meta.shard(); got != want {
		return fmt.Errorf("%s is %v, but %s calls for %v: %s", path, got, filepath.Base(named), want, sameSplit)
	}
	for _, t := range part.Tensors {
		if home, seen := homes[t.Name]; seen {
			return fmt.Errorf("%s: tensor %s is also in %s: %s", path, printable(t.Name), filepath.Base(home), sameSplit)
		}
		homes[t.Name] = path
	}
	f.Tensors = append(f.Tensors, part.Tensors...)
	return nil
}
