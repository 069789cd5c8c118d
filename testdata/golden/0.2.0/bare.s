	.globl outer
	.type outer, @function
outer:	push %rbx
	call inner
	pop %rbx
	ret
inner:	sub $24, %rsp
	add $24, %rsp
	ret
