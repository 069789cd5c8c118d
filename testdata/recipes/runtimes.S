// The odd rules of language runtimes and of OpenSSL's assembly.
	.text
	.cfi_startproc
	add $8, %rsp
	.cfi_def_cfa_offset 0
ocaml_c_call: // expect: cfa=rsp+0 ra=[cfa-8] fp=same
	jmp *%rax
	.cfi_endproc

	.cfi_startproc
	.cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, 56
addend_56: // expect: cfa=[rsp+40]+56 ra=[cfa-8] fp=same
	nop
	.cfi_escape 0x0f, 6, 0x77, 0x98, 0x01, 0x06, 0x23, 64
addend_64: // expect: cfa=[rsp+152]+64 ra=[cfa-8] fp=same
	ret
	.cfi_endproc

	.cfi_startproc
	.cfi_escape 0x2e, 16
after_args_size: // expect: cfa=rsp+8 ra=[cfa-8] fp=same
	nop
	.cfi_def_cfa %rdi, 0
	.cfi_register %rsp, %r8
	.cfi_register %rip, %rdx
long_jump: // expect: unsupported sp
	jmp *%rdx
	.cfi_endproc

	.cfi_startproc
	.cfi_def_cfa_offset 48
	.cfi_escape 0x0f, 3, 0x77, 8, 0x06
	nop
	.cfi_def_cfa_register %rbp
offset_returns: // expect: cfa=rbp+48 ra=[cfa-8] fp=same
	ret
	.cfi_endproc
