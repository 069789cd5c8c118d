# Saved states form a stack, hold the CFA rule as well as the register rules,
# and do not hold the location.
	.text
	.type two_exits, @function
two_exits: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
pushed: # expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
	test %edi, %edi
	je outer_back
	.cfi_remember_state
	sub $48, %rsp
	.cfi_def_cfa_offset 64
grown: # expect: cfa=rsp+64 ra=[cfa-8] fp=[cfa-16]
	js inner_back
	.cfi_remember_state
	add $48, %rsp
	.cfi_def_cfa_offset 16
	pop %rbp
	.cfi_def_cfa_offset 8
	.cfi_restore %rbp
first_exit: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_restore_state
inner_back: # expect: cfa=rsp+64 ra=[cfa-8] fp=[cfa-16]
	add $48, %rsp
	.cfi_restore_state
outer_back: # expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
	pop %rbp
	.cfi_def_cfa_offset 8
	.cfi_restore %rbp
last_exit: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc
	.size two_exits, .-two_exits
