# Both heredocs, with templates and strip markers.
job "heredocs" {
  meta {
    c001 = jsonencode(<<-E
    a
      b

  
    ${"x"}
    E
)
    c002 = jsonencode(<<-E
    a
${"x"}
    E
)
    c003 = jsonencode(<<E
a\n $${x} "
  E
)
    c004 = jsonencode(<<E
E
)
    c005 = jsonencode(<<E
${1}
E
)
    c006 = jsonencode(<<-E
  %{ for x in [1,2] ~}
  a ${x}
  %{ endfor ~}
  E
)
    c007 = jsonencode(<<E
a  

  %{~ if true ~}  

  b
%{ endif }
E
)
    c008 = jsonencode(<<-E
    %{ if true }
      a
    %{~ endif }
    b
  E
)
    c009 = jsonencode(<<E
$
$$
%
E
)
    c010 = jsonencode(<<E
${ foo }
${
foo
}
E
)
    c011 = jsonencode(<<E
a $${foo} $$${x} %%{ b
E
)
    c012 = jsonencode(<<E
$(date) $1 ${1} $x
E
)
    c013 = jsonencode(<<E
a\
E
)
    c014 = jsonencode(<<-E

   a
 
  b
E
)
    c015 = jsonencode(<<-E
    $x
     %y
  E
)
    c016 = jsonencode(<<-E
    a
  $${x}
  E
)
    c017 = jsonencode(<<-E
    a${1}  b
    ${2}
  E
)
    c018 = jsonencode(<<-E
    a ${1 ~}
    b
  E
)
    c019 = jsonencode(<<E
${"a"}E
E
)
    c020 = jsonencode(<<E
E2
xE
E
)
    c021 = jsonencode(<<E-X
a
E-X
)
    c022 = jsonencode(<<E
a
E # c
E
)
    c023 = jsonencode(<<E
${<<F
x
F
}
E
)
    c024 = jsonencode(<<E
%{ for k, v in {a=1,b=2} ~}
${k}=${v}
%{ endfor ~}
E
)
  }
}
