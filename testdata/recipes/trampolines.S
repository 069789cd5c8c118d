// Only the code tells which of these are signal returns: readelf's account of them is untrue.
	.text
	.fill 32, 1, 0xcc
#ifdef __x86_64__
	.cfi_startproc
unmarked: // expect: signal
	mov $15, %rax
unmarked_call: // expect: signal
	syscall
	.cfi_endproc
	.fill 32, 1, 0xcc

	.cfi_startproc
	.cfi_signal_frame
only_marked: // expect: cfa=rsp+8 ra=[cfa-8] fp=same
	mov $39, %rax
	syscall
	ret
	.cfi_endproc
	.fill 32, 1, 0xcc

before_bare: // expect: signal inferred
	nop
bare: // expect: signal inferred
	mov $15, %rax
bare_call: // expect: signal inferred
	syscall
#else
	.cfi_startproc
	.cfi_signal_frame
	nop
marked: // expect: signal
	mov x8, 139
	svc 0
	.cfi_endproc

	.cfi_startproc
	.cfi_signal_frame
only_marked: // expect: cfa=sp+0 ra=x30 fp=same
	ret
	.cfi_endproc
	.fill 32, 1, 0

	nop
bare: // expect: signal inferred
	mov x8, 139
bare_call: // expect: signal inferred
	svc 0
#endif
