#include "textflag.h"

// func enter(code uintptr, args unsafe.Pointer)
TEXT ·enter(SB), NOSPLIT, $16-16
	MOVD code+0(FP), R1
	MOVD args+8(FP), R0
	CALL (R1)
	RET

// func publish(start, end uintptr)
// It steps by 16 bytes, the smallest cache line that the architecture allows.
TEXT ·publish(SB), NOSPLIT, $0-16
	MOVD start+0(FP), R0
	MOVD end+8(FP), R1
clean:
	WORD $0xd50b7b20 // dc cvau, x0
	ADD  $16, R0
	CMP  R1, R0
	BLO  clean
	DSB  $11
	MOVD start+0(FP), R0
invalidate:
	WORD $0xd50b7520 // ic ivau, x0
	ADD  $16, R0
	CMP  R1, R0
	BLO  invalidate
	DSB  $11
	ISB  $15
	RET
