# Code for which a rule would be a guess.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	.globl sound

	function sound
sound_entry: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret

	function disagrees
	test %edi, %edi
	je 1f
	push %rax
either_depth: # expect: none
1:
	inc %eax
	ret

	function grows
each_round: # expect: none
	push %rax
	dec %edi
	jne each_round
	ud2

	function unbalanced
	push %rdi
returns_to_argument: # expect: none
	ret

	function switches
	mov %rdi, %rsp
on_other_stack: # expect: none
	call *%rsi
	ud2

	function coroutine
	push %rbp
	push %rbx
	mov %rsp, (%rdi)
	mov (%rsi), %rsp
resumed: # expect: none
	pop %rbx
	pop %rbp
	ret

# These bytes would be a function: push, pop and ret.
	.p2align 4
	.globl constants
	.type constants, %object
	.size constants, 3
constants: # expect: none
	.byte 0x53, 0x5b, 0xc3
	.p2align 4
text: # expect: none
	.ascii "Made by hand, version 1.0"
	.byte 0, 0, 0

# Haskell keeps its stack in rbp, and jumps to continuations.
	function thunk
stack_check: # expect: none
	lea -16(%rbp), %rax
	cmp %r15, %rax
	jb 1f
	mov %rbx, -8(%rbp)
	add $-16, %rbp
	jmp *(%rbx)
collects: # expect: none
1:
	jmp *-16(%r13)

	function continuation
continues: # expect: none
	mov $1, %ebx
	jmp *(%rbp)

	function calls_c
	sub $8, %rsp
foreign_call: # expect: none
	call *%rax
	add $8, %rsp
	jmp *(%rbp)

# An operand that reads as a return, where a function could begin.
	.p2align 4
	jmp *(%rbp)
	.fill 11, 1, 0x06
	.byte 0x90, 0x90
stray_return: # expect: none
	.byte 0xc3, 0x06, 0x06

# V8 pops its arguments, and its bytecode handlers run in the interpreter's frame.
	function builtin
	push %rbp
	mov %rsp, %rbp
pops_arguments: # expect: none
	leave
	ret $16

	function drops_arguments
	pop %rcx
	lea (%rsp,%rax,8), %rsp
moves_return_address: # expect: none
	push %rcx
	ret

	function bytecode_handler
dispatches: # expect: none
	movzbl 1(%r12,%r9), %ebx
	mov (%r15,%rbx,8), %rcx
	jmp *%rcx
