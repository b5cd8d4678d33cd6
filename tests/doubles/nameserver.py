"""A name server on loopback, so that no test asks a real one."""

import socketserver
import threading

import dns.asyncresolver
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset


class NameServer(socketserver.UDPServer):
    """`records` maps (name, type) to record texts. Names in `broken` get SERVFAIL."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.records = {}
        self.broken = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def resolver(self):
        resolver = dns.asyncresolver.Resolver(configure=False)
        resolver.port = self.server_address[1]
        resolver.nameservers = ["127.0.0.1"]
        return resolver


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query = dns.message.from_wire(self.request[0])
        question, response = query.question[0], dns.message.make_response(query)
        name, kind = question.name.to_text(omit_final_dot=True), dns.rdatatype.to_text(question.rdtype)
        if name in self.server.broken:
            response.set_rcode(dns.rcode.SERVFAIL)
        elif texts := self.server.records.get((name, kind)):
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", kind, *texts))
        elif all(known != name for known, _ in self.server.records):
            response.set_rcode(dns.rcode.NXDOMAIN)
        self.request[1].sendto(response.to_wire(), self.client_address)
