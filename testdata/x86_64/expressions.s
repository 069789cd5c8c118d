# DWARF expressions, which the assembler only takes as bytes.
	.set DEF_CFA_EXPRESSION, 0x0f
	.set EXPRESSION, 0x10
	.set DEREF, 0x06
	.set AND, 0x1a
	.set MUL, 0x1e
	.set PLUS, 0x22
	.set PLUS_UCONST, 0x23
	.set SHL, 0x24
	.set XOR, 0x27
	.set GE, 0x2a
	.set LIT, 0x30
	.set RBP, 0x70 + 6
	.set RSP, 0x70 + 7
	.set R9, 0x70 + 9
	.set RIP, 0x70 + 16

	.macro plt_rule threshold
	.cfi_escape DEF_CFA_EXPRESSION, 11, RSP, 8, RIP, 0, LIT + 15, AND, LIT + \threshold, GE
	.cfi_escape LIT + 3, SHL, PLUS
	.endm

	.text
	.cfi_startproc
	.cfi_escape DEF_CFA_EXPRESSION, 2, RSP, 24
sum:		# expect: cfa=rsp+24 ra=[cfa-8] fp=same
	nop
	.cfi_escape DEF_CFA_EXPRESSION, 3, RBP, 0x58, DEREF
	.cfi_escape EXPRESSION, 6, 2, RBP, 0
realigned:	# expect: cfa=[rbp-40]+0 ra=[cfa-8] fp=[rbp+0]
	nop
	.cfi_remember_state
	.cfi_restore %rbp
	.cfi_escape DEF_CFA_EXPRESSION, 5, RSP, 16, DEREF, PLUS_UCONST, 56
load_plus_56:	# expect: cfa=[rsp+16]+56 ra=[cfa-8] fp=same
	nop
	.cfi_escape DEF_CFA_EXPRESSION, 5, RSP, 16, DEREF, PLUS_UCONST, 64
load_plus_64:	# expect: cfa=[rsp+16]+64 ra=[cfa-8] fp=same
	nop
	.cfi_escape DEF_CFA_EXPRESSION, 3, RSP, 4, DEREF
load_unaligned:	# expect: cfa=[rsp+4]+0 ra=[cfa-8] fp=same
	nop
	.cfi_escape DEF_CFA_EXPRESSION, 10, RSP, 8, R9, 0, LIT + 8, MUL, PLUS, DEREF, PLUS_UCONST, 8
indexed:	# expect: cfa=[rsp+8+r9*8]+8 ra=[cfa-8] fp=same
	nop
	.cfi_escape DEF_CFA_EXPRESSION, 5, RSP, 8, R9, 0, XOR
mangled:	# expect: unsupported
	nop
	.cfi_restore_state
remembered:	# expect: cfa=[rbp-40]+0 ra=[cfa-8] fp=[rbp+0]
	nop
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
plain_again:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc

	.balign 16
	.cfi_startproc
	plt_rule 11
classic_slot:	# expect: plt
	.fill 31, 1, 0x90
classic_end:	# expect: plt
	nop
	.cfi_endproc

	.cfi_startproc
	plt_rule 9
ibt_byte_0:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.fill 8, 1, 0x90
ibt_byte_8:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	nop
ibt_byte_9:	# expect: cfa=rsp+16 ra=[cfa-8] fp=same
	.fill 7, 1, 0x90
ibt_next_slot:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.fill 16, 1, 0x90
	.cfi_endproc
