int toy_sum(int (*term)(int), int count)
{
	int sum = 0;

	for (int i = 0; i < count; i++)
		sum += term(i);
	return sum;
}
