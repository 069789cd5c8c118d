// Prints the runtime's own stack trace at each point, as a line of names from the root on.
// Usage: dotnet points.dll call|wait|busy. It waits for a line of input first, and with `wait` at its point.
using System;
using System.Diagnostics;
using System.Linq;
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
    static long Outer()
    {
        long sum = 0;
        for (long n = 0; n < 50000000; n++)
            sum += Inner(n);
        return sum;
    }

    static void Main(string[] arguments)
    {
        waits = arguments[0] == "wait";
        Console.WriteLine("ready");
        Console.ReadLine();
        if (arguments[0] == "busy")
            Environment.Exit((int)Outer() * 0);
        // The library's code is precompiled.
        System.Collections.Comparer.Default.Compare(new Item(), new Item());
        if (!waits)
            _ = Recursion(30) + Optimised();
    }
}
