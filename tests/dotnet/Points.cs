// Prints the runtime's own stack trace at each point, as a line of names from the root on.
// Usage: dotnet points.dll call|wait|busy|generate. It waits for a line of input first, and with `wait` at its point.
using System;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Shop.Größe;

static class Points
{
    [DllImport("libc")] static extern int getppid();
    static bool waits;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Point()
    {
        Console.WriteLine(string.Join(";", new StackTrace().GetFrames().Reverse().Select(
            frame => $"{frame.GetMethod().DeclaringType.FullName}.{frame.GetMethod().Name}")));
        return (waits ? Console.Read() : getppid()) * 0;
    }

    static int Recursion(int depth) => depth > 0 ? Recursion(depth - 1) + 1 : Point();

    class Item : IComparable
    {
        public int CompareTo(object other) => Point();
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining)]
    static int Optimised() => Recursion(2) + 1;

    // The two inner methods are small enough to make no frame.
    const MethodImplOptions Alone = MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining;
    [MethodImpl(Alone)] static long Leaf(long n) => n * n / (n | 3) / (n | 5);
    [MethodImpl(Alone)] static long Inner(long n) => Leaf(n) + n;
    [MethodImpl(Alone)]
    static long Outer(long count)
    {
        long sum = 0;
        for (long n = 0; n < count; n++)
            sum += Inner(n);
        return sum;
    }

    [MethodImpl(Alone)] static long Even(Func<long> method) => method() + 1;
    [MethodImpl(Alone)] static long Odd(Func<long> method) => method() + 1;

    // Each takes the place of one that has been collected, and is named for its caller.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Generate(bool isOdd, int number)
    {
        var method = new DynamicMethod($"{(isOdd ? "Odd" : "Even")}{number}", typeof(long), null, typeof(Points));
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldc_I8, 1000000L);
        code.Emit(OpCodes.Call, ((Func<long, long>)Outer).Method);
        code.Emit(OpCodes.Ldc_I8, 1L);
        code.Emit(OpCodes.Add);
        code.Emit(OpCodes.Ret);
        var call = method.CreateDelegate<Func<long>>();
        _ = isOdd ? Odd(call) : Even(call);
    }

    // It is compiled once, before it is ready.
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Spin()
    {
        Console.WriteLine("ready");
        while (true) { }
    }

    static void Main(string[] arguments)
    {
        waits = arguments[0] == "wait";
        if (arguments[0] == "spin")
            Spin();
        Console.WriteLine("ready");
        Console.ReadLine();
        if (arguments[0] == "busy")
            Environment.Exit((int)Outer(50000000) * 0);
        for (int n = 0; arguments[0] == "generate" && n < 600; n++)
        {
            Generate(n % 7 % 2 == 1, n);
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        // The library's code is precompiled.
        System.Collections.Comparer.Default.Compare(new Item(), new Item());
        if (!waits)
            _ = Recursion(30) + Optimised();
    }
}
