#include "textflag.h"

// func enter(code uintptr, args unsafe.Pointer)
// Go treats every register as lost in a call to assembly, and zeroes X15 again.
TEXT ·enter(SB), NOSPLIT, $8-16
	MOVQ code+0(FP), AX
	MOVQ args+8(FP), DI
	CALL AX
	RET
