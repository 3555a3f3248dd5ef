# Runs in the sandbox: joins a loopback port to the gateway's socket, then becomes the command.
# It uses only what Debian's perl-base has, which even slim images hold.
use Socket;
my ($name, $command) = @ARGV;
socket(my $listener, AF_INET, SOCK_STREAM, 0) or die "gateway: $!";
bind($listener, pack_sockaddr_in(0, INADDR_LOOPBACK)) && listen($listener, 128) or die "gateway: $!";
$ENV{FARM_GATEWAY} = "http://127.0.0.1:" . (unpack_sockaddr_in(getsockname $listener))[0];

# Two forks, so that the command has no child that it did not start.
if (my $child = fork) { waitpid($child, 0); exec("sh", "-c", $command) or die "gateway: $!" }
exit if fork;
open(STDIN, "<", "/dev/null"); open(STDOUT, ">", "/dev/null"); open(STDERR, ">", "/dev/null");
$SIG{CHLD} = $SIG{PIPE} = "IGNORE";

sub pump {
    my ($from, $to) = @_;
    while (sysread($from, my $data, 65536)) {
        substr($data, 0, syswrite($to, $data) || last, "") while length $data;
    }
    shutdown($to, 1);
    exit;
}

while (1) {  # until it is killed with the command's other processes
    accept(my $client, $listener) or next;
    next if fork // 1;
    socket(my $gateway, AF_UNIX, SOCK_STREAM, 0);
    connect($gateway, pack_sockaddr_un($name)) or exit;
    fork ? pump($gateway, $client) : pump($client, $gateway);
}
