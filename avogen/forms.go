package avogen

// An encoding is one row of an instruction's page in Intel's Software Developer's Manual, volume 2.
type encoding struct {
	// operands has a letter for each operand, in Go's order, which says where it goes:
	//
	//	r  a register in ModRM.reg            1  the number 1, which the opcode implies
	//	m  a register or memory in ModRM.rm   b  a signed byte
	//	g  a scalar register there            i  an unsigned byte
	//	a  memory there                       d  32 bits, which a 64-bit instruction extends by their sign
	//	v  a register in VEX.vvvv             u  32 unsigned bits
	//	k  a mask in EVEX.aaa                 q  64 bits
	//	x  a register in an immediate's top   o  a register in the opcode's low bits
	//	s  memory with a vector for its index
	operands string
	scheme   scheme
	prefix   byte // 0x66, 0xf2, 0xf3 or none
	table    byte // of opcodes: 0 for those of one byte, or one of the maps
	opcode   byte
	digit    byte // what ModRM.reg holds if no operand does
	wide     bool // REX.W, VEX.W or EVEX.W
	byteReg  bool // ModRM.reg is the low byte of a register

	onlyEVEXWide bool // VEX.W is 0 all the same

	// EVEX counts a one-byte displacement in units of the memory operand. That is this many bytes if positive,
	// and otherwise the vector's size shifted right by -size.
	size int
}

// A scheme is a set of ways to prefix an instruction. The zero scheme is that of scalar instructions.
type scheme uint8

const (
	vex scheme = 1 << iota
	evex
	either = vex | evex
)

// The opcode maps, numbered as VEX and EVEX number them.
const (
	map0F = 1 + iota
	map0F38
	map0F3A
)

// The sizes of memory operands that are a share of the vector.
const (
	half    = -1
	quarter = -2
)

func vectorForm(operands string, s scheme, prefix, table, opcode byte) encoding {
	return encoding{operands: operands, scheme: s, prefix: prefix, table: table, opcode: opcode}
}

// quadLanes is an instruction on 64-bit lanes whose VEX form has no use for W.
func quadLanes(operands string, table, opcode byte) encoding {
	e := vectorForm(operands, either, 0x66, table, opcode).widened()
	e.onlyEVEXWide = true
	return e
}

// quadForm is a scalar instruction on 64 bits.
func quadForm(operands string, table, opcode byte) encoding {
	return encoding{operands: operands, table: table, opcode: opcode, wide: true}
}

func (e encoding) sized(size int) encoding      { e.size = size; return e }
func (e encoding) extended(digit byte) encoding { e.digit = digit; return e }
func (e encoding) widened() encoding            { e.wide = true; return e }

// arithmetic is the forms of one of the eight instructions that share the opcodes 0x81 and 0x83.
func arithmetic(digit byte) []encoding {
	return []encoding{quadForm("bm", 0, 0x83).extended(digit), quadForm("dm", 0, 0x81).extended(digit), quadForm("rm", 0, digit<<3|1)}
}

// maskable is a form, and the same with a mask before its last operand.
func maskable(e encoding) []encoding {
	masked, last := e, len(e.operands)-1
	masked.operands = e.operands[:last] + "k" + e.operands[last:]
	return []encoding{e, masked}
}

func shift(digit byte) []encoding {
	return []encoding{quadForm("1m", 0, 0xd1).extended(digit), quadForm("im", 0, 0xc1).extended(digit)}
}

// encodings has the forms that the encoder writes, by their names in Go's assembler. Where several fit, the first is
// taken, and is the one that Go's assembler takes.
var encodings = map[string][]encoding{
	"ADDQ": arithmetic(0),
	"ORQ":  arithmetic(1),
	"ANDQ": arithmetic(4),
	"XORQ": arithmetic(6),
	"CMPQ": {quadForm("mb", 0, 0x83).extended(7), quadForm("md", 0, 0x81).extended(7), quadForm("mr", 0, 0x39)},
	"SHLQ": shift(4),
	"SHRQ": shift(5),
	"LEAQ": {quadForm("ar", 0, 0x8d)},

	"CMPL":    {{operands: "mr", opcode: 0x39}},
	"CMOVLLT": {{operands: "mr", table: map0F, opcode: 0x4c}},

	"IMULQ":  {quadForm("mr", map0F, 0xaf)},
	"IMUL3Q": {quadForm("bmr", 0, 0x6b), quadForm("dmr", 0, 0x69)},

	"MOVQ": {
		quadForm("rm", 0, 0x89), quadForm("ar", 0, 0x8b),
		quadForm("dm", 0, 0xc7), {operands: "uo", opcode: 0xb8}, quadForm("qo", 0, 0xb8),
	},
	"MOVL":    {{operands: "ra", opcode: 0x89}, {operands: "uo", opcode: 0xb8}},
	"MOVW":    {{operands: "ra", prefix: 0x66, opcode: 0x89}},
	"MOVB":    {{operands: "ra", opcode: 0x88, byteReg: true}},
	"MOVLQSX": {quadForm("mr", 0, 0x63)},
	"MOVWQZX": {quadForm("ar", map0F, 0xb7)},
	"MOVBQZX": {quadForm("ar", map0F, 0xb6)},
	"MOVBQSX": {quadForm("ar", map0F, 0xbe)},

	"PREFETCHT0": {{operands: "a", table: map0F, opcode: 0x18, digit: 1}},
	"RET":        {{opcode: 0xc3}},
	"VZEROUPPER": {vectorForm("", vex, 0, map0F, 0x77)},

	"VMOVAPS": {vectorForm("rm", either, 0, map0F, 0x29)},
	"VMOVUPS": append(maskable(vectorForm("ra", either, 0, map0F, 0x11)), maskable(vectorForm("ar", either, 0, map0F, 0x10))...),
	"VMOVSS":  {vectorForm("ra", either, 0xf3, map0F, 0x11).sized(4)},
	"VMOVLPD": {quadLanes("ra", map0F, 0x13).sized(8)},
	"VMOVD":   {vectorForm("gr", either, 0x66, map0F, 0x6e), vectorForm("rg", either, 0x66, map0F, 0x7e)},
	"VMOVQ":   {vectorForm("gr", either, 0x66, map0F, 0x6e).widened(), vectorForm("ra", vex, 0x66, map0F, 0x7e).widened()},
	"VPINSRQ": {vectorForm("igvr", either, 0x66, map0F3A, 0x22).widened()},

	"VMASKMOVPS": {vectorForm("avr", vex, 0x66, map0F38, 0x2c), vectorForm("rva", vex, 0x66, map0F38, 0x2e)},
	"VGATHERDPS": {vectorForm("vsr", vex, 0x66, map0F38, 0x92), vectorForm("skr", evex, 0x66, map0F38, 0x92).sized(4)},
	"VGATHERQPD": {vectorForm("vsr", vex, 0x66, map0F38, 0x93).widened(), vectorForm("skr", evex, 0x66, map0F38, 0x93).widened().sized(8)},
	"VPMOVQ2M":   {vectorForm("mr", evex, 0xf3, map0F38, 0x39).widened()},
	"VPMOVD2M":   {vectorForm("mr", evex, 0xf3, map0F38, 0x39)},

	"VPBROADCASTB": {vectorForm("ar", either, 0x66, map0F38, 0x78).sized(1)},
	"VPBROADCASTW": {vectorForm("ar", either, 0x66, map0F38, 0x79).sized(2)},
	"VPBROADCASTQ": {quadLanes("ar", map0F38, 0x59).sized(8)},
	"VPBROADCASTD": {vectorForm("mr", either, 0x66, map0F38, 0x58).sized(4), vectorForm("gr", evex, 0x66, map0F38, 0x7c)},

	"VMOVDQU8":  {vectorForm("akr", evex, 0xf2, map0F, 0x6f)},
	"VMOVDQU16": {vectorForm("akr", evex, 0xf2, map0F, 0x6f).widened()},

	"VCVTPH2PS": {vectorForm("mr", either, 0x66, map0F38, 0x13).sized(half)},
	"VCVTPS2PH": maskable(vectorForm("irm", either, 0x66, map0F3A, 0x1d).sized(half)),
	"VPMOVZXWD": {vectorForm("mr", either, 0x66, map0F38, 0x33).sized(half)},
	"VPMOVZXBD": {vectorForm("mr", either, 0x66, map0F38, 0x31).sized(quarter)},
	"VPMOVSXBD": {vectorForm("mr", either, 0x66, map0F38, 0x21).sized(quarter)},
	"VPMOVDW":   maskable(vectorForm("rm", evex, 0xf3, map0F38, 0x33).sized(half)),
	"VPMOVDB":   maskable(vectorForm("rm", evex, 0xf3, map0F38, 0x31).sized(quarter)),
	"VPACKUSDW": {vectorForm("mvr", either, 0x66, map0F38, 0x2b)},
	"VPACKUSWB": {vectorForm("mvr", either, 0x66, map0F, 0x67)},

	"VADDPS":      {vectorForm("mvr", either, 0, map0F, 0x58)},
	"VMULPS":      {vectorForm("mvr", either, 0, map0F, 0x59)},
	"VSUBPS":      {vectorForm("mvr", either, 0, map0F, 0x5c)},
	"VMINPS":      {vectorForm("mvr", either, 0, map0F, 0x5d)},
	"VDIVPS":      {vectorForm("mvr", either, 0, map0F, 0x5e)},
	"VMAXPS":      {vectorForm("mvr", either, 0, map0F, 0x5f)},
	"VSQRTPS":     {vectorForm("mr", either, 0, map0F, 0x51)},
	"VCVTDQ2PS":   {vectorForm("mr", either, 0, map0F, 0x5b)},
	"VCVTPS2DQ":   {vectorForm("mr", either, 0x66, map0F, 0x5b)},
	"VFMADD132PS": {vectorForm("mvr", either, 0x66, map0F38, 0x98)},
	"VFMADD213PS": {vectorForm("mvr", either, 0x66, map0F38, 0xa8)},
	"VFMADD231PS": {vectorForm("mvr", either, 0x66, map0F38, 0xb8)},

	"VPADDD":     {vectorForm("mvr", either, 0x66, map0F, 0xfe)},
	"VPADDW":     {vectorForm("mvr", either, 0x66, map0F, 0xfd)},
	"VPMULLD":    {vectorForm("mvr", either, 0x66, map0F38, 0x40)},
	"VPMINSD":    {vectorForm("mvr", either, 0x66, map0F38, 0x39)},
	"VPMAXSD":    {vectorForm("mvr", either, 0x66, map0F38, 0x3d)},
	"VPMADDUBSW": {vectorForm("mvr", either, 0x66, map0F38, 0x04)},
	"VPMADDWD":   {vectorForm("mvr", either, 0x66, map0F, 0xf5)},
	"VPDPBUSD":   {vectorForm("mvr", evex, 0x66, map0F38, 0x50)},
	"VPAND":      {vectorForm("mvr", vex, 0x66, map0F, 0xdb)},
	"VPOR":       {vectorForm("mvr", vex, 0x66, map0F, 0xeb)},
	"VPXOR":      {vectorForm("mvr", vex, 0x66, map0F, 0xef)},
	"VPANDD":     {vectorForm("mvr", evex, 0x66, map0F, 0xdb)},
	"VPORD":      {vectorForm("mvr", evex, 0x66, map0F, 0xeb)},
	"VPXORD":     {vectorForm("mvr", evex, 0x66, map0F, 0xef)},
	"VPSLLVD":    {vectorForm("mvr", either, 0x66, map0F38, 0x47)},
	"VPSRLVD":    {vectorForm("mvr", either, 0x66, map0F38, 0x45)},
	"VPSLLD":     {vectorForm("imv", either, 0x66, map0F, 0x72).extended(6)},
	"VPSRLD":     {vectorForm("imv", either, 0x66, map0F, 0x72).extended(2)},
	"VPOPCNTD":   {vectorForm("mr", evex, 0x66, map0F38, 0x55)},
	"VPSADBW":    {vectorForm("mvr", either, 0x66, map0F, 0xf6)},

	"VADDPD":      {quadLanes("mvr", map0F, 0x58)},
	"VMULPD":      {quadLanes("mvr", map0F, 0x59)},
	"VSUBPD":      {quadLanes("mvr", map0F, 0x5c)},
	"VMINPD":      {quadLanes("mvr", map0F, 0x5d)},
	"VDIVPD":      {quadLanes("mvr", map0F, 0x5e)},
	"VMAXPD":      {quadLanes("mvr", map0F, 0x5f)},
	"VSQRTPD":     {quadLanes("mr", map0F, 0x51)},
	"VFMADD132PD": {vectorForm("mvr", either, 0x66, map0F38, 0x98).widened()},
	"VFMADD213PD": {vectorForm("mvr", either, 0x66, map0F38, 0xa8).widened()},
	"VFMADD231PD": {vectorForm("mvr", either, 0x66, map0F38, 0xb8).widened()},

	"VPADDQ":   {quadLanes("mvr", map0F, 0xd4)},
	"VPSUBQ":   {quadLanes("mvr", map0F, 0xfb)},
	"VPMULUDQ": {quadLanes("mvr", map0F, 0xf4)},
	"VPSLLVQ":  {vectorForm("mvr", either, 0x66, map0F38, 0x47).widened()},
	"VPSRLVQ":  {vectorForm("mvr", either, 0x66, map0F38, 0x45).widened()},
	"VPSLLQ":   {quadLanes("imv", map0F, 0x73).extended(6)},
	"VPSRLQ":   {quadLanes("imv", map0F, 0x73).extended(2)},
	"VPOPCNTQ": {vectorForm("mr", evex, 0x66, map0F38, 0x55).widened()},

	"VPMOVSXDQ":   {vectorForm("mr", either, 0x66, map0F38, 0x25).sized(half)},
	"VCVTDQ2PD":   {vectorForm("mr", either, 0xf3, map0F, 0xe6).sized(half)},
	"VCVTPS2PD":   {vectorForm("mr", either, 0, map0F, 0x5a).sized(half)},
	"VPMOVQD":     {vectorForm("rm", evex, 0xf3, map0F38, 0x35).sized(half)},
	"VCVTPD2PS":   {quadLanes("mr", map0F, 0x5a)},
	"VCVTPD2PSY":  {quadLanes("mr", map0F, 0x5a)},
	"VCVTTPD2DQ":  {quadLanes("mr", map0F, 0xe6)},
	"VCVTTPD2DQY": {quadLanes("mr", map0F, 0xe6)},

	"VCMPPD":    {quadLanes("imvr", map0F, 0xc2)},
	"VPCMPGTQ":  {quadLanes("mvr", map0F38, 0x37)},
	"VBLENDMPD": {vectorForm("mvkr", evex, 0x66, map0F38, 0x65).widened()},
	"VCMPPS":    {vectorForm("imvr", either, 0, map0F, 0xc2)},
	"VPCMPGTD":  {vectorForm("mvr", either, 0x66, map0F, 0x66)},
	"VBLENDVPS": {vectorForm("xmvr", vex, 0x66, map0F3A, 0x4a)},
	"VBLENDMPS": {vectorForm("mvkr", evex, 0x66, map0F38, 0x65)},

	"VPSHUFB":       {vectorForm("mvr", either, 0x66, map0F38, 0x00)},
	"VPSHUFD":       {vectorForm("imr", either, 0x66, map0F, 0x70)},
	"VPERMQ":        {vectorForm("imr", vex, 0x66, map0F3A, 0x00).widened()},
	"VPERM2I128":    {vectorForm("imvr", vex, 0x66, map0F3A, 0x46)},
	"VINSERTI128":   {vectorForm("imvr", vex, 0x66, map0F3A, 0x38)},
	"VSHUFPS":       {vectorForm("imvr", either, 0, map0F, 0xc6)},
	"VEXTRACTI128":  {vectorForm("irm", vex, 0x66, map0F3A, 0x39)},
	"VEXTRACTI64X4": {vectorForm("irm", evex, 0x66, map0F3A, 0x3b).widened().sized(half)},
	"VINSERTI64X4":  {vectorForm("imvr", evex, 0x66, map0F3A, 0x3a).widened().sized(half)},
	"VSHUFI32X4":    {vectorForm("imvr", evex, 0x66, map0F3A, 0x43)},
}
