# Stack realignment through a spare register. In the body the CFA is read
# from memory and the caller's rbp is found relative to rbp, not to the CFA.
	.text
	.type realigned, @function
realigned: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	lea 8(%rsp), %r10
	.cfi_def_cfa %r10, 0
in_r10: # expect: cfa=r10+0 ra=[cfa-8] fp=same
	and $-64, %rsp
	push -8(%r10)
	push %rbp
	mov %rsp, %rbp
	.cfi_escape 0x10, 6, 2, 0x76, 0		# rbp is saved at rbp+0
	push %r10
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06	# the CFA is the word at rbp-8
body: # expect: cfa=[rbp-8]+0 ra=[cfa-8] fp=[rbp+0]
	sub %rdi, %rsp
body_end: # expect: cfa=[rbp-8]+0 ra=[cfa-8] fp=[rbp+0]
	mov -8(%rbp), %r10
	.cfi_def_cfa %r10, 0
	leave
	.cfi_restore %rbp
	lea -8(%r10), %rsp
	.cfi_def_cfa %rsp, 8
leaving: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc
	.size realigned, .-realigned
