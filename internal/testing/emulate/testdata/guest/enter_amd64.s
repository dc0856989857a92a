TEXT ·enter(SB), $8-16
	MOVQ args+8(FP), AX
	MOVQ AX, (SP)
	MOVQ code+0(FP), AX
	CALL AX
	RET
