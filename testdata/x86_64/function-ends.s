# Function ends are exact. A call that never returns is the last instruction,
# so its return address belongs to the next function or to none at all, and
# the unwinder looks up the byte before it.
	.text
	.globl _start
	.type _start, @function
_start:
	.cfi_startproc
	.cfi_undefined %rip
	xor %ebp, %ebp
root_call: # expect: stop
	call fatal
	.cfi_endproc
	.size _start, .-_start

	.type fatal, @function
fatal: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	sub $24, %rsp
	.cfi_def_cfa_offset 32
	.byte 0xe8, 0, 0, 0		# call neighbour, split to label its last byte
fatal_last_byte: # expect: cfa=rsp+32 ra=[cfa-8] fp=same
	.byte 0
	.cfi_endproc
	.size fatal, .-fatal

	.type neighbour, @function
neighbour: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	push %rax
	.cfi_def_cfa_offset 16
neighbour_call: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call leave_now
	.cfi_endproc
	.size neighbour, .-neighbour

	.type no_cfi, @function
no_cfi: # expect: none
	push %rbx
	.fill 30, 1, 0x90
no_cfi_inside: # expect: none
	pop %rbx
	ret
	.size no_cfi, .-no_cfi

	.type leave_now, @function
leave_now: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	mov $60, %eax
	xor %edi, %edi
	syscall
	.cfi_endproc
	.size leave_now, .-leave_now
past_the_end: # expect: none
	int3
