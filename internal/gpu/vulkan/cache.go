package vulkan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"github.com/crown/crown/internal/sys/atomicfile"
)

// A cache is the file that keeps a driver's compiled pipelines. It starts with the SHA-256 of the rest, because
// drivers trust what they are given. Without it they only compile again, so its failures are not reported.
type cache struct {
	handle handle // 0 if there is none
	path   string
	sum    [sha256.Size]byte
}

// maxCacheBytes bounds what old variants can pile up. A cache beyond it starts afresh.
const maxCacheBytes = 64 << 20

func (d *driver) openCache(dir string) {
	if dir == "" {
		return
	}
	c := cache{path: filepath.Join(dir, fmt.Sprintf("%x.vulkan", d.cacheID))}
	info := pipelineCacheCreateInfo{baseOutStructure: typed(structureTypePipelineCacheCreateInfo)}
	file, _ := os.ReadFile(c.path)
	data := file[min(len(file), sha256.Size):]
	if sum := sha256.Sum256(data); bytes.HasPrefix(file, sum[:]) && len(data) > 0 && len(data) <= maxCacheBytes {
		c.sum, info.InitialDataSize, info.PInitialData = sum, uintptr(len(data)), unsafe.Pointer(&data[0])
	}
	if d.api.try("vkCreatePipelineCache", d.device, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&c.handle))) == nil {
		d.cache = c
	}
}

func (d *driver) closeCache() {
	c := d.cache
	if c.handle == 0 {
		return
	}
	defer d.api.do("vkDestroyPipelineCache", d.device, c.handle, 0)
	var size uintptr
	if d.api.try("vkGetPipelineCacheData", d.device, c.handle, uintptr(unsafe.Pointer(&size)), 0) != nil || size == 0 {
		return
	}
	data := make([]byte, size)
	err := d.api.try("vkGetPipelineCacheData", d.device, c.handle, uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&data[0])))
	if sum := sha256.Sum256(data[:size]); err == nil && sum != c.sum {
		_ = atomicfile.WriteBytes(c.path, append(sum[:], data[:size]...))
	}
}
