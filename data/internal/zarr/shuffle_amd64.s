#include "textflag.h"

// func join2(dst, src *byte, n, count int)
TEXT ·join2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), AX
	MOVQ count+24(FP), CX

loop:
	MOVOU     (SI), X0
	MOVOU     (SI)(AX*1), X1
	MOVO      X0, X2
	PUNPCKLBW X1, X0
	PUNPCKHBW X1, X2
	MOVOU     X0, (DI)
	MOVOU     X2, 16(DI)
	ADDQ      $16, SI
	ADDQ      $32, DI
	SUBQ      $16, CX
	JGT       loop
	RET

// func join4(dst, src *byte, n, count int)
TEXT ·join4(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), AX
	MOVQ count+24(FP), CX
	LEAQ (AX)(AX*2), BX

loop:
	MOVOU     (SI), X0
	MOVOU     (SI)(AX*1), X1
	MOVOU     (SI)(AX*2), X2
	MOVOU     (SI)(BX*1), X3
	MOVO      X0, X4
	MOVO      X2, X5
	PUNPCKLBW X1, X0
	PUNPCKHBW X1, X4
	PUNPCKLBW X3, X2
	PUNPCKHBW X3, X5
	MOVO      X0, X1
	MOVO      X4, X3
	PUNPCKLWL X2, X0
	PUNPCKHWL X2, X1
	PUNPCKLWL X5, X4
	PUNPCKHWL X5, X3
	MOVOU     X0, (DI)
	MOVOU     X1, 16(DI)
	MOVOU     X4, 32(DI)
	MOVOU     X3, 48(DI)
	ADDQ      $16, SI
	ADDQ      $64, DI
	SUBQ      $16, CX
	JGT       loop
	RET
