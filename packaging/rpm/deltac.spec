# Build with: rpmbuild -tb deltac-VERSION.tar.gz
%bcond_without check
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}
%{!?_tmpfilesdir:%global _tmpfilesdir %{_prefix}/lib/tmpfiles.d}
%global rescan %{_libexecdir}/deltac/rescan

Name:           deltac
Version:        0.3.0
Release:        1%{?dist}
Summary:        Ahead-of-time compiler of unwind tables for eBPF profilers
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  binutils-devel
BuildRequires:  clang
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libarchive) >= 3.3.3
BuildRequires:  pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libcurl) >= 7.62
BuildRequires:  pkgconfig(libdebuginfod)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(liblzma)
BuildRequires:  pkgconfig(nettle)
BuildRequires:  pkgconfig(libxxhash) >= 0.8
BuildRequires:  pkgconfig(libzstd) >= 1.4
BuildRequires:  pkgconfig(zlib)
BuildRequires:  systemd-rpm-macros
BuildRequires:  zydis-devel >= 4
%if %{with check}
BuildRequires:  pkgconfig(check)
%endif
Requires:       coreutils
Requires:       elfutils-libs%{?_isa}
Requires:       grep
Requires:       jansson%{?_isa}
Requires:       libbpf%{?_isa}
Requires:       util-linux
Requires:       zydis%{?_isa}
Recommends:     libarchive%{?_isa}
Recommends:     libcurl%{?_isa}
Recommends:     elfutils-debuginfod-client

%description
deltac compiles the unwind tables of ELF files into small blobs, and loads them
into pinned BPF maps for profilers that walk stacks in the kernel. The blobs
that other packages ship are loaded at boot, and as those packages come and go.

%package -n libdeltac
Summary:        Library that compiles unwind tables and loads them into BPF maps

%description -n libdeltac
libdeltac lets a profiler compile, read and load unwind rules by itself.

%package -n libdeltac-devel
Summary:        Headers for libdeltac
Requires:       libdeltac%{?_isa} = %{version}-%{release}

%description -n libdeltac-devel
The headers and the pkg-config file for libdeltac, and the headers with which a
BPF program gets whole stacks from the maps.

%package rpm-macros
Summary:        RPM macros that add unwind tables to packages
BuildArch:      noarch
Requires:       deltac = %{version}-%{release}

%description rpm-macros
The macros and the brp script with which a package ships its unwind tables.

%prep
%setup -q

%build
%configure --disable-silent-rules --with-unitdir=%{_unitdir} --with-rpmmacrodir=%{_rpmmacrodir} \
    --with-tmpfilesdir=%{_tmpfilesdir} --with-perldir=%{_datadir}/perl5
%make_build

%install
%make_install
rm -f %{buildroot}%{_libdir}/*.la
rm -r %{buildroot}%{_bindir}/dh_deltac %{buildroot}%{_mandir}/man1/dh_deltac.1 \
    %{buildroot}%{_datadir}/perl5

%if %{with check}
%check
%make_build check TESTS=tests/unit/run
%endif

%post
# An edited file stays as it is in an upgrade, and may hold passwords.
chmod o-r %{_sysconfdir}/deltac.conf || :
%{?systemd_post:%systemd_post deltac.service deltac-watch.service}

%preun
%{?systemd_preun:%systemd_preun deltac.service deltac-watch.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart deltac-watch.service}

%posttrans
%{rescan} || :

%transfiletriggerin -- /usr/lib/deltac
%{rescan} || :

%transfiletriggerpostun -- /usr/lib/deltac
# This also runs when deltac itself has just been removed.
[ ! -x %{rescan} ] || %{rescan} || :

%files
%license LICENSE
%doc CHANGELOG.md README.md docs format-spec
%attr(0600,root,root) %config(noreplace) %{_sysconfdir}/deltac.conf
%{_bindir}/deltac
%dir %{_libexecdir}/deltac
%{rescan}
%{_libexecdir}/deltac/watch
%{_unitdir}/deltac.service
%{_unitdir}/deltac-watch.service
%{_tmpfilesdir}/deltac.conf
%{_datadir}/bash-completion
%{_mandir}/man1/deltac*

%files -n libdeltac
%license LICENSE
%{_libdir}/libdeltac.so.*

%files -n libdeltac-devel
%doc examples/*.c examples/*.h
%{_includedir}/*
%{_libdir}/libdeltac.so
%{_libdir}/pkgconfig/*

%files rpm-macros
%{_libexecdir}/deltac/brp-deltac
%{_rpmmacrodir}/macros.deltac
