# The entry, a new thread and a signal return, much as musl has them.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	.globl _start

	function _start
entry: # expect: stop
	xor %ebp, %ebp
	mov %rsp, %rdi
	and $-16, %rsp
entry_call: # expect: stop
	call start_c

	function start_c
	push %rax
below_entry: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call *%rsi
	ud2

	function clone
	mov $56, %eax
before_clone: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	syscall
either_thread: # expect: none
	test %eax, %eax
	jne parent
child: # expect: stop
	xor %ebp, %ebp
	pop %rdi
child_call: # expect: stop
	call *%r9
	mov %eax, %edi
	mov $60, %eax
	syscall
	hlt
parent: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.p2align 4
before_restorer: # expect: signal
	nop
restorer: # expect: signal
	mov $15, %rax
restorer_call: # expect: signal
	syscall
