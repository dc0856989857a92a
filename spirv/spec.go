package spirv

// The numbers of SPIR-V and of its GLSL.std.450 instructions. Each is named as in the Khronos headers, where a test
// looks it up.

type opcode uint16

const (
	opName               opcode = 5
	opMemberName         opcode = 6
	opExtension          opcode = 10
	opExtInstImport      opcode = 11
	opExtInst            opcode = 12
	opMemoryModel        opcode = 14
	opEntryPoint         opcode = 15
	opExecutionMode      opcode = 16
	opCapability         opcode = 17
	opTypeVoid           opcode = 19
	opTypeBool           opcode = 20
	opTypeInt            opcode = 21
	opTypeFloat          opcode = 22
	opTypeVector         opcode = 23
	opTypeArray          opcode = 28
	opTypeRuntimeArray   opcode = 29
	opTypeStruct         opcode = 30
	opTypePointer        opcode = 32
	opTypeFunction       opcode = 33
	opConstant           opcode = 43
	opConstantNull       opcode = 46
	opFunction           opcode = 54
	opFunctionEnd        opcode = 56
	opVariable           opcode = 59
	opLoad               opcode = 61
	opStore              opcode = 62
	opAccessChain        opcode = 65
	opDecorate           opcode = 71
	opMemberDecorate     opcode = 72
	opCompositeConstruct opcode = 80
	opCompositeExtract   opcode = 81
	opConvertFToS        opcode = 110
	opConvertSToF        opcode = 111
	opUConvert           opcode = 113
	opFConvert           opcode = 115
	opBitcast            opcode = 124
	opIAdd               opcode = 128
	opFAdd               opcode = 129
	opFSub               opcode = 131
	opIMul               opcode = 132
	opFMul               opcode = 133
	opUDiv               opcode = 134
	opFDiv               opcode = 136
	opUMod               opcode = 137
	opSelect             opcode = 169
	opINotEqual          opcode = 171
	opSLessThan          opcode = 177
	opFOrdLessThan       opcode = 184
	opShiftRightLogical  opcode = 194
	opShiftLeftLogical   opcode = 196
	opBitwiseOr          opcode = 197
	opBitwiseXor         opcode = 198
	opBitwiseAnd         opcode = 199
	opNot                opcode = 200
	opBitFieldSExtract   opcode = 202
	opBitFieldUExtract   opcode = 203
	opBitCount           opcode = 205
	opControlBarrier     opcode = 224
	opAtomicAnd          opcode = 240
	opAtomicOr           opcode = 241
	opPhi                opcode = 245
	opLoopMerge          opcode = 246
	opSelectionMerge     opcode = 247
	opLabel              opcode = 248
	opBranch             opcode = 249
	opBranchConditional  opcode = 250
	opReturn             opcode = 253
	opSDot               opcode = 4450
	opSUDot              opcode = 4452

	opGroupNonUniformShuffleXor  opcode = 346
	opTypeCooperativeMatrixKHR   opcode = 4456
	opCooperativeMatrixLoadKHR   opcode = 4457
	opCooperativeMatrixStoreKHR  opcode = 4458
	opCooperativeMatrixMulAddKHR opcode = 4459
)

const (
	capabilityShader                      = 1
	capabilityFloat16                     = 9
	capabilityInt8                        = 39
	capabilityGroupNonUniform             = 61
	capabilityGroupNonUniformShuffle      = 65
	capabilityStorageBuffer16BitAccess    = 4433
	capabilityStorageBuffer8BitAccess     = 4448
	capabilityVulkanMemoryModel           = 5345
	capabilityDotProductInput4x8BitPacked = 6018
	capabilityDotProduct                  = 6019
	capabilityCooperativeMatrixKHR        = 6022

	addressingModelLogical  = 0
	memoryModelGLSL450      = 1
	memoryModelVulkan       = 3
	executionModelGLCompute = 5
	executionModeLocalSize  = 17

	storageClassInput         = 1
	storageClassWorkgroup     = 4
	storageClassPushConstant  = 9
	storageClassStorageBuffer = 12

	decorationBlock         = 2
	decorationArrayStride   = 6
	decorationBuiltIn       = 11
	decorationAliased       = 20
	decorationCoherent      = 23
	decorationNonWritable   = 24
	decorationBinding       = 33
	decorationDescriptorSet = 34
	decorationOffset        = 35
	decorationNoContraction = 42

	builtInWorkgroupID               = 26
	builtInLocalInvocationIndex      = 29
	builtInSubgroupID                = 40
	builtInSubgroupLocalInvocationID = 41

	scopeDevice      = 1
	scopeWorkgroup   = 2
	scopeSubgroup    = 3
	scopeQueueFamily = 5

	memoryAccessMakePointerAvailableMask = 0x8
	memoryAccessMakePointerVisibleMask   = 0x10
	memoryAccessNonPrivatePointerMask    = 0x20

	cooperativeMatrixLayoutRowMajorKHR       = 0
	cooperativeMatrixLayoutColumnMajorKHR    = 1
	cooperativeMatrixUseMatrixAKHR           = 0
	cooperativeMatrixUseMatrixBKHR           = 1
	cooperativeMatrixUseMatrixAccumulatorKHR = 2

	cooperativeMatrixOperandsMatrixASignedComponentsKHRMask      = 0x1
	cooperativeMatrixOperandsMatrixBSignedComponentsKHRMask      = 0x2
	cooperativeMatrixOperandsMatrixCSignedComponentsKHRMask      = 0x4
	cooperativeMatrixOperandsMatrixResultSignedComponentsKHRMask = 0x8

	memorySemanticsMaskNone            = 0
	memorySemanticsAcquireReleaseMask  = 0x8
	memorySemanticsUniformMemoryMask   = 0x40
	memorySemanticsWorkgroupMemoryMask = 0x100

	functionControlMaskNone  = 0
	loopControlMaskNone      = 0
	selectionControlMaskNone = 0

	packedVectorFormatPackedVectorFormat4x8Bit = 0

	glslStd450RoundEven      = 2
	glslStd450Sqrt           = 31
	glslStd450SMin           = 39
	glslStd450SMax           = 42
	glslStd450Fma            = 50
	glslStd450PackHalf2x16   = 58
	glslStd450UnpackHalf2x16 = 62
)
