// The stand-in's face. NVIDIA's header checks each signature here and lays out each struct. A function hands its
// arguments to Go as words, with the calling thread's context, and stores the word that comes back.

#define __CUDA_API_VERSION_INTERNAL // declares every version of a function under its symbol's own name
#include <cuda.h>
#include <string.h>

typedef uint64_t word;

// The same as request in library.go.
struct request {
	const char *name;
	word context, args[12], result;
};

static word (*serve)(struct request *);

void cutestServe(word (*callback)(struct request *));
void cutestServe(word (*callback)(struct request *)) { serve = callback; }

enum { deepest = 8 };
static _Thread_local CUcontext stack[deepest + 1]; // the first stays null
static _Thread_local int depth;

#define W(x) ((word)(x))
#define ASK(...)                                                \
	struct request r = {__func__, W(stack[depth]), {__VA_ARGS__}, 0}; \
	CUresult status = (CUresult)serve(&r)
#define DO(...)       \
	ASK(__VA_ARGS__); \
	return status
// A call that fails leaves nonsense in its result, which the caller must not use.
#define GET(out, ...)                                                        \
	ASK(__VA_ARGS__);                                                        \
	*(out) = (__typeof__(*(out)))(status == CUDA_SUCCESS ? r.result : 0xbad); \
	return status

static void copyText(char *to, size_t size, word text) {
	if (to && size > 0 && text) {
		strncpy(to, (const char *)text, size - 1);
		to[size - 1] = 0;
	}
}

CUresult cuInit(unsigned flags) { DO(flags); }
CUresult cuDriverGetVersion(int *version) { GET(version, 0); }
CUresult cuGetErrorName(CUresult error, const char **text) { GET(text, error); }
CUresult cuGetErrorString(CUresult error, const char **text) { GET(text, error); }

CUresult cuDeviceGetCount(int *count) { GET(count, 0); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { GET(device, ordinal); }
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) { GET(bytes, device); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) { GET(value, device, attribute); }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	ASK(device);
	copyText(name, size, r.result);
	return status;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { GET(context, device); }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { DO(device); }

CUresult cuCtxPushCurrent_v2(CUcontext context) {
	ASK(W(context), depth == deepest);
	if (status == CUDA_SUCCESS) stack[++depth] = context;
	return status;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
	ASK(0);
	if (depth > 0) *context = stack[depth--]; // even when it is made to fail, or the next test would find it there
	return status;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { GET(stream, flags); }
CUresult cuStreamSynchronize(CUstream stream) { DO(W(stream)); }
CUresult cuStreamDestroy_v2(CUstream stream) { DO(W(stream)); }

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
	ASK(0);
	*free = status == CUDA_SUCCESS ? r.result : 0xbad;
	*total = r.args[0];
	return status;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) { GET(address, bytes); }
CUresult cuMemFree_v2(CUdeviceptr address) { DO(address); }
CUresult cuMemHostAlloc(void **host, size_t bytes, unsigned flags) { GET(host, bytes, flags); }
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags) { GET(address, W(host), flags); }
CUresult cuMemFreeHost(void *host) { DO(W(host)); }

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
	char *log = 0;
	void **size = 0;
	word others = 0;
	for (unsigned i = 0; i < count; i++) {
		if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
		else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = &values[i];
		else others++;
	}
	ASK(W(image), others);
	*module = (CUmodule)(status == CUDA_SUCCESS ? r.result : 0xbad);
	if (log && size) {
		copyText(log, (unsigned)W(*size), status == CUDA_SUCCESS ? W("") : r.result);
		*size = (void *)strlen(log);
	}
	return status;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { GET(function, W(module), W(name)); }
CUresult cuModuleUnload(CUmodule module) { DO(W(module)); }

CUresult cuEventCreate(CUevent *event, unsigned flags) { GET(event, flags); }
CUresult cuEventDestroy_v2(CUevent event) { DO(W(event)); }

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	ASK(W(start), W(end));
	*milliseconds = (float)((double)(int64_t)r.result / 1e6);
	return status;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) { GET(graph, flags); }
CUresult cuGraphDestroy(CUgraph graph) { DO(W(graph)); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) { GET(exec, W(graph), flags); }
CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) { DO(W(exec), W(stream)); }
CUresult cuGraphExecDestroy(CUgraphExec exec) { DO(W(exec)); }

#define NODE CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count
#define ADD(...) GET(node, W(graph), W(after), count, __VA_ARGS__)

CUresult cuGraphAddEmptyNode(NODE) { ADD(0); }
CUresult cuGraphAddEventRecordNode(NODE, CUevent event) { ADD(W(event)); }

// In each of these, the first word is not 0 if the call uses something that the stand-in lacks.

CUresult cuGraphAddKernelNode(NODE, const CUDA_KERNEL_NODE_PARAMS_v1 *p) {
	ADD(p->sharedMemBytes || p->extra, W(p->func), W(p->kernelParams), p->gridDimX, p->gridDimY, p->gridDimZ,
	    p->blockDimX, p->blockDimY, p->blockDimZ);
}

CUresult cuGraphAddMemsetNode(NODE, const CUDA_MEMSET_NODE_PARAMS *p, CUcontext context) {
	ADD(p->height != 1, W(context), p->dst, p->width, p->elementSize, p->value);
}

#define UNUSUAL(side) \
	(p->side##XInBytes || p->side##Y || p->side##Z || p->side##LOD || (p->side##Pitch && p->side##Pitch < p->WidthInBytes))
#define OPERAND(side) p->side##MemoryType, p->side##MemoryType == CU_MEMORYTYPE_HOST ? W(p->side##Host) : p->side##Device

CUresult cuGraphAddMemcpyNode(NODE, const CUDA_MEMCPY3D *p, CUcontext context) {
	ADD(p->Height != 1 || p->Depth != 1 || p->reserved0 || p->reserved1 || UNUSUAL(src) || UNUSUAL(dst), W(context),
	    p->WidthInBytes, OPERAND(src), OPERAND(dst));
}
