# Signal return trampolines. Nothing calls them: the kernel plants their first
# byte as a return address, so the byte before must say "signal" too.
	.text
	.cfi_startproc simple
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06	# the CFA is the word at rsp+160
	.cfi_escape 0x10, 6, 3, 0x77, 0xf8, 0x00	# rbp is saved at rsp+120
	.cfi_escape 0x10, 16, 3, 0x77, 0xa8, 0x01	# rip is saved at rsp+168
before_marked: # expect: signal
	nop
marked: # expect: signal
	mov $15, %rax
marked_syscall: # expect: signal
	syscall
	.cfi_endproc

	.type ordinary, @function
ordinary: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	mov $39, %rax
	syscall
	ret
	.cfi_endproc
	.size ordinary, .-ordinary
