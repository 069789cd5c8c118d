# What compilers emit: pushes, frame pointers, early exits, large frames, and the gaps between.
	.text
before_any:	# expect: none
	.fill 16, 1, 0xcc

	.cfi_startproc
entry:		# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
pushed:		# expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
framed:		# expect: cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]
	test %edi, %edi
	jz slow_path
	.cfi_remember_state
	pop %rbp
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
early_exit:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_restore_state
slow_path:	# expect: cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]
	call *%rsi
	.cfi_endproc
one_byte_gap:	# expect: none
	int3

	.cfi_startproc
after_gap:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	push %rbx
	.cfi_adjust_cfa_offset 8
	push %r12
	.cfi_adjust_cfa_offset 8
two_pushes:	# expect: cfa=rsp+24 ra=[cfa-8] fp=same
	sub $0x1000000, %rsp
	.cfi_adjust_cfa_offset 0x1000000
huge_frame:	# expect: cfa=rsp+16777240 ra=[cfa-8] fp=same
	add $0x1000000, %rsp
	.cfi_adjust_cfa_offset -0x1000000
	pop %r12
	.cfi_adjust_cfa_offset -8
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
gap_of_15:	# expect: none
	.fill 15, 1, 0xcc

	.cfi_startproc
	ret
	.cfi_endproc
gap_of_16:	# expect: none
	.fill 16, 1, 0xcc

	.cfi_startproc
	.cfi_undefined %rip
root:		# expect: stop
	xor %ebp, %ebp
	call *%rdx
	.cfi_endproc
after_root:	# expect: none
	.fill 4, 1, 0xcc

	.cfi_startproc
	push %rax
	.cfi_def_cfa_offset 16
last_call:	# expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call *%rdi
	.cfi_endproc
after_all:	# expect: none
	int3
