# Control flow as compilers make it.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	function leaf
leaf_entry: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	lea 1(%rdi), %eax
	ret

# A table of offsets, as in position-independent code.
	function switch
	push %rbx
pushed: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	cmp $2, %edi
	ja 3f
	lea offsets(%rip), %rdx
	mov %edi, %edi
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
case_0: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call leaf
3:
	pop %rbx
popped: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
case_1: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	push %rax
	push %rax
case_1_arguments: # expect: cfa=rsp+32 ra=[cfa-8] fp=same
	call leaf
	add $16, %rsp
	jmp 3b
case_2: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	ud2
	.section .rodata
offsets:
	.long case_0 - offsets, case_1 - offsets, case_2 - offsets
	.text

# A computed goto has no bound.
	function interpreter
	sub $24, %rsp
	jmp *(%rsi,%rdi,8)
opcode_0: # expect: cfa=rsp+32 ra=[cfa-8] fp=same
	inc %rdi
	jmp *(%rsi,%rdi,8)
opcode_1: # expect: cfa=rsp+32 ra=[cfa-8] fp=same
	add $24, %rsp
	ret

	function tail_calls
	push %rbp
	mov %edi, %ebp
fp_reused: # expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
	call leaf
	test %ebp, %ebp
	je 1f
	pop %rbp
direct_tail: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	jmp only_jumped_to
second_exit: # expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
1:
	pop %rbp
indirect_tail: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	jmp *%rax

	function only_jumped_to
	sub $40, %rsp
in_tail_callee: # expect: cfa=rsp+48 ra=[cfa-8] fp=same
	call leaf
	add $40, %rsp
	ret

	function hot
	sub $56, %rsp
	test %edi, %edi
	js hot.cold
hot_again:
	add $56, %rsp
	ret
	.section .text.unlikely, "ax"
	.type hot.cold, %function
in_cold_part: # expect: cfa=rsp+64 ra=[cfa-8] fp=same
hot.cold:
	call leaf
	jmp hot_again
	.text

	function dies
	push %rax
calls_abort: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call abort@PLT
after_abort: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	xor %eax, %eax
	ret

	function calls_dies
	sub $24, %rsp
calls_own: # expect: cfa=rsp+32 ra=[cfa-8] fp=same
	call dies
after_own: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	mov $1, %eax
	ret

# Only the code after the call shows that it does not return.
	.globl calls_unknown

	function calls_unknown
	test %edi, %edi
	je 1f
	push %rax
calls_import: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	call give_up@PLT
after_import: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
1:
	ret
