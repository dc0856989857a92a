package vulkan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/crown/crown/internal/gpu/vulkan/vk"
	"github.com/crown/crown/internal/sys/atomicfile"
)

// A cache is the file that keeps a driver's compiled pipelines. It starts with the SHA-256 of the rest, because
// drivers trust what they are given. Without it they only compile again, so its failures are not reported.
type cache struct {
	path string // empty if there is none
	sum  [sha256.Size]byte
}

// maxCacheBytes bounds what old variants can pile up. A cache beyond it starts afresh.
const maxCacheBytes = 64 << 20

func openCache(d *vk.Device, dir string) cache {
	if dir == "" {
		return cache{}
	}
	c := cache{path: filepath.Join(dir, fmt.Sprintf("%x.vulkan", d.Adapter.CacheID))}
	file, _ := os.ReadFile(c.path)
	data := file[min(len(file), sha256.Size):]
	if c.sum = sha256.Sum256(data); !bytes.HasPrefix(file, c.sum[:]) || len(data) > maxCacheBytes {
		data, c.sum = nil, [sha256.Size]byte{}
	}
	if d.UseCache(data) != nil {
		return cache{}
	}
	return c
}

func (c cache) save(d *vk.Device) {
	if c.path == "" {
		return
	}
	data, err := d.Cache()
	if sum := sha256.Sum256(data); err == nil && sum != c.sum {
		_ = atomicfile.WriteBytes(c.path, append(sum[:], data...))
	}
}
