package cuda

import "unsafe"

// All that this file declares is in cuda.h under much the same name, and a test compares the two.

// functions is the part of the driver API that is used. A field is the symbol "cu" + its name + its tag. A driver
// exports every version of a function for good, so these are the newest that CUDA 11.4 has.
type functions struct {
	Init             func(flags uint32) error
	DriverGetVersion func(*int32) error
	GetErrorName     func(result, **byte) error
	GetErrorString   func(result, **byte) error

	DeviceGetCount          func(*int32) error
	DeviceGet               func(_ *device, ordinal int32) error
	DeviceGetName           func(_ *byte, size int32, _ device) error
	DeviceGetAttribute      func(*int32, deviceAttribute, device) error
	DeviceTotalMem          func(*size, device) error `version:"_v2"`
	DevicePrimaryCtxRetain  func(*context, device) error
	DevicePrimaryCtxRelease func(device) error   `version:"_v2"`
	CtxPushCurrent          func(context) error  `version:"_v2"`
	CtxPopCurrent           func(*context) error `version:"_v2"`

	StreamCreate      func(_ *stream, flags uint32) error
	StreamSynchronize func(stream) error
	StreamDestroy     func(stream) error `version:"_v2"`

	MemGetInfo              func(free, total *size) error `version:"_v2"`
	MemAlloc                func(*deviceptr, size) error  `version:"_v2"`
	MemFree                 func(deviceptr) error         `version:"_v2"`
	MemHostAlloc            func(_ *unsafe.Pointer, _ size, flags uint32) error
	MemHostGetDevicePointer func(_ *deviceptr, _ unsafe.Pointer, flags uint32) error `version:"_v2"`
	MemFreeHost             func(unsafe.Pointer) error

	ModuleLoadDataEx  func(_ *module, image unsafe.Pointer, options uint32, _ *jitOption, values *unsafe.Pointer) error
	ModuleGetFunction func(_ *function, _ module, name *byte) error
	ModuleUnload      func(module) error

	EventCreate      func(_ *event, flags uint32) error
	EventElapsedTime func(milliseconds *float32, start, end event) error
	EventDestroy     func(event) error `version:"_v2"`

	GraphCreate               func(_ *graph, flags uint32) error
	GraphAddKernelNode        func(_ *graphNode, _ graph, after *graphNode, _ size, _ *kernelNodeParamsV1) error
	GraphAddMemcpyNode        func(_ *graphNode, _ graph, after *graphNode, _ size, _ *memcpy3DV2, _ context) error
	GraphAddMemsetNode        func(_ *graphNode, _ graph, after *graphNode, _ size, _ *memsetNodeParamsV1, _ context) error
	GraphAddEventRecordNode   func(_ *graphNode, _ graph, after *graphNode, _ size, _ event) error
	GraphAddEmptyNode         func(_ *graphNode, _ graph, after *graphNode, _ size) error
	GraphInstantiateWithFlags func(_ *graphExec, _ graph, flags uint64) error
	GraphDestroy              func(graph) error
	GraphLaunch               func(graphExec, stream) error
	GraphExecDestroy          func(graphExec) error
}

type (
	size      uintptr
	device    int32
	deviceptr uint64

	context   uintptr
	stream    uintptr
	module    uintptr
	function  uintptr
	event     uintptr
	graph     uintptr
	graphNode uintptr
	graphExec uintptr
	array     uintptr

	result          uint32
	deviceAttribute uint32
	jitOption       uint32
	memoryType      uint32
)

const (
	errorOutOfMemory                result = 2
	errorStubLibrary                result = 34
	errorDeviceUnavailable          result = 46
	errorNoDevice                   result = 100
	errorECCUncorrectable           result = 214
	errorJITCompilerNotFound        result = 221
	errorUnsupportedPTXVersion      result = 222
	errorJITCompilationDisabled     result = 223
	errorContained                  result = 226
	errorIllegalAddress             result = 700
	errorLaunchTimeout              result = 702
	errorAssert                     result = 710
	errorHardwareStackError         result = 714
	errorIllegalInstruction         result = 715
	errorMisalignedAddress          result = 716
	errorInvalidAddressSpace        result = 717
	errorInvalidPC                  result = 718
	errorLaunchFailed               result = 719
	errorTensorMemoryLeak           result = 721
	errorSystemDriverMismatch       result = 803
	errorCompatNotSupportedOnDevice result = 804
	errorMPSClientTerminated        result = 810
	errorExternalDevice             result = 911

	deviceAttributeMaxGridDimX            deviceAttribute = 5
	deviceAttributeMaxGridDimY            deviceAttribute = 6
	deviceAttributeMaxGridDimZ            deviceAttribute = 7
	deviceAttributeIntegrated             deviceAttribute = 18
	deviceAttributeComputeMode            deviceAttribute = 20
	deviceAttributeComputeCapabilityMajor deviceAttribute = 75
	deviceAttributeComputeCapabilityMinor deviceAttribute = 76

	jitErrorLogBuffer          jitOption = 5
	jitErrorLogBufferSizeBytes jitOption = 6

	memoryTypeHost   memoryType = 1
	memoryTypeDevice memoryType = 2

	computeModeProhibited = 2
	streamNonBlocking     = 1
	memHostAllocDeviceMap = 2
	eventDefault          = 0
)

type kernelNodeParamsV1 struct {
	Func                            function
	GridDimX, GridDimY, GridDimZ    uint32
	BlockDimX, BlockDimY, BlockDimZ uint32
	SharedMemBytes                  uint32
	KernelParams, Extra             *unsafe.Pointer
}

type memsetNodeParamsV1 struct {
	Dst                deviceptr
	Pitch              size
	Value, ElementSize uint32
	Width, Height      size
}

type memcpy3DV2 struct {
	SrcXInBytes, SrcY, SrcZ, SrcLOD size
	SrcMemoryType                   memoryType
	SrcHost                         unsafe.Pointer
	SrcDevice                       deviceptr
	SrcArray                        array
	Reserved0                       unsafe.Pointer
	SrcPitch, SrcHeight             size

	DstXInBytes, DstY, DstZ, DstLOD size
	DstMemoryType                   memoryType
	DstHost                         unsafe.Pointer
	DstDevice                       deviceptr
	DstArray                        array
	Reserved1                       unsafe.Pointer
	DstPitch, DstHeight             size

	WidthInBytes, Height, Depth size
}
