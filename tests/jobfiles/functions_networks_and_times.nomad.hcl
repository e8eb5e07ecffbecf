# Functions: networks and times.
job "functions-networks-and-times" {
  meta {
    c001 = jsonencode(formatdate("YYYY YY MMMM MMM MM M DD D EEEE EEE hh h HH H AA aa mm m ss s ZZZZZ ZZZZ ZZZ Z 'a''b' ''","2018-01-02T00:02:01Z"))
    c002 = jsonencode(formatdate("ZZZZZ ZZZZ ZZZ Z H AA","2018-01-02T13:02:01.5-08:30"))
    c003 = jsonencode(timeadd("2018-01-02T13:02:01.5-08:30","-1.5h"))
    c004 = jsonencode(timeadd("2018-01-02T13:02:01+00:00","500ms"))
    c005 = jsonencode(cidrhost("10.0.0.5/24",-1))
    c006 = jsonencode(cidrhost("fd00::/64",300))
    c007 = jsonencode(cidrnetmask("10.0.0.0/12"))
    c008 = jsonencode(cidrnetmask("fd00::/12"))
    c009 = jsonencode(cidrsubnet("10.1.0.0/16",4,15))
    c010 = jsonencode(cidrsubnets("10.1.0.0/16",4,4,8,4))
    c011 = jsonencode(cidrsubnets("10.1.0.0/16"))
    c012 = jsonencode(formatdate("D.M.YY h","2020-02-29T23:59:59+14:00"))
    c013 = jsonencode(timeadd("2020-12-31T23:59:59.9Z","100ms"))
    c014 = jsonencode(timeadd("1969-12-31T00:00:00Z","-8760h"))
    c015 = jsonencode(cidrhost("10.0.0.0/24",-256))
    c016 = jsonencode(cidrhost("::/0",1))
    c017 = jsonencode(cidrsubnet("fd00::/56",16,162))
    c018 = jsonencode(cidrsubnet("10.0.0.0/8",0,0))
    c019 = jsonencode(cidrsubnets("fd00::/56",16,16,32))
  }
}
