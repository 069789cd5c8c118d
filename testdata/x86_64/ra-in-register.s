# A vfork-style wrapper keeps its return address in a register across the
# system call. The CFA offset is then 0, and the caller's rbp is still live.
	.text
	.type fork_like, @function
fork_like: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %rdi
popped: # expect: cfa=rsp+0 ra=rdi fp=same
	mov $58, %eax
	syscall
after_syscall: # expect: cfa=rsp+0 ra=rdi fp=same
	push %rdi
	.cfi_def_cfa_offset 8
	.cfi_restore %rip
pushed_back: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc
	.size fork_like, .-fork_like
