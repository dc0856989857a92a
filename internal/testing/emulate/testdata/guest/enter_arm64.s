TEXT ·enter(SB), $8-16
	MOVD args+8(FP), R0
	MOVD R0, 8(RSP)
	MOVD code+0(FP), R0
	CALL (R0)
	RET
