# What assembly programmers write: the CFA, the return address and rbp in unusual places.
	.text
	.cfi_startproc
	pop %rsi
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %rsi
ra_in_rsi:	# expect: cfa=rsp+0 ra=rsi fp=same
	push %rsi
	push %rsi
	.cfi_def_cfa_offset 16
	.cfi_offset %rip, -16
ra_lower:	# expect: cfa=rsp+16 ra=[cfa-16] fp=same
	pop %rsi
	.cfi_def_cfa_offset 8
	.cfi_restore %rip
	mov %rbp, %r9
	.cfi_register %rbp, %r9
fp_in_r9:	# expect: cfa=rsp+8 ra=[cfa-8] fp=r9
	xor %r9d, %r9d
	.cfi_undefined %rbp
fp_lost:	# expect: cfa=rsp+8 ra=[cfa-8] fp=undefined
	nop
	.cfi_same_value %rbp
fp_same:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
cfa_in_rax:	# expect: cfa=rax+8 ra=[cfa-8] fp=same
	lea -4088(%rsp), %r11
	.cfi_def_cfa %r11, 4096
cfa_in_r11:	# expect: cfa=r11+4096 ra=[cfa-8] fp=same
	lea 4(%rsp), %r11
	.cfi_def_cfa_offset 4
odd_offset:	# expect: cfa=r11+4 ra=[cfa-8] fp=same
	mov %rsp, %rbx
	.cfi_def_cfa %rbx, 8
cfa_in_rbx:	# expect: cfa=rbx+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc

# Like longjmp: the caller's rsp is not the CFA.
	.cfi_startproc
	.cfi_def_cfa %rdi, 0
	.cfi_register %rsp, %r8
	.cfi_register %rip, %rdx
own_sp_rule:	# expect: unsupported
	mov %r8, %rsp
	jmp *%rdx
	.cfi_endproc

	.cfi_startproc
	.cfi_signal_frame
signal_return:	# expect: signal
	mov $15, %eax
	syscall
	.cfi_endproc
after_signal:	# expect: none
	int3
