#include "core/size.h"
#include "core/text.h"
#include "io/number_table.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

/* `wanted` is the numbers, or "!" and words of the refusal. */
static void check_table(const char *text, int width, const char *wanted)
{
    double *numbers = NULL;
    int count = 0;
    struct error error = {0};
    write_text("a.txt", text);
    const bool ok = number_table_read("a.txt", width, &numbers, &count, &error);
    char found[sizeof error.message] = "";
    for (int i = 0; ok && i < count * width; i++)
        text_append(found, sizeof found, "%s%g", i ? " " : "", numbers[i]);
    free(numbers);
    require(wanted[0] == '!' ? !ok && error.kind == ERROR_REFUSED && strstr(error.message, wanted + 1)
                             : strcmp(found, wanted) == 0,
            "wanted %s, got %s%s from:\n%s", wanted, found, error.message, text);
}

static void reads_angles_as_people_save_them(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "-0.5\n0\n1.25\n12",
        "\r\n -5e-1 \r\n\r\n+0.\r\n1.250 # again\r\n12\r\n\r\n",
        "-0.5\t# start\n0\n1.25\t% again\n12\n",
        "view\t% dose\tangle\n1\t9\t-0.5\n2\t9\t0\n3\t9\t1.25\n4\t9\t12\n",
        "Scan 3, 4 views\n# degrees\nAngle\n-.5\n0\n% pause\n1.25\n12\nEND\n",
        "Proj\tAngle(deg)\n1:\t-0.5\n2:\t0\n3:\t1.25\n4:\t12\n",
        "1: -0.5\n2: 0\n3: 1.25\n4: 12\n",
        "1:-0,5\n2:0\n3:1,25\n4:12\n",
        "0,-0.5\n1,0\n2,1.25\n3,12\n",
        "0, -0.5,,\n1, 0,,\n,,,\n2, 1.25,,\n3, 12,,\n",
        "-0,5\n0\n1,25\n12\n",
        "-0,50\n0,00\n1,25\n12,00\n",
        "\"-0,5\"\n\"0\"\n\"1,25\"\n\"12\"\n",
        "Nr;Winkel [\xB0]\n1;-0,5\n2;0\n3;1,25\n4;12\n",
        "view,angle\n1,\"-0,5\"\n2,\"0\"\n3,\"1,25\"\n4,\"12\"\n",
        "\u22120.5\xC2\xB0\n0\xC2\xB0\n1.25 deg\n12deg\n",
        "-0.5 0 1.25 12\n",
        "-0.5,0,1.25,12",
        "-0,5;0;1,25;12",
        "-0.5,\n0,\n1.25,\n12\n",
        "[-0.5   0.\n  1.25 12.  ]\n",
        "angles = np.array([-0.5, 0, 1.25,\n 12])\n",
        ",theta,exposure s\n0,-0.5,1\n1,0,1\n2,1.25,\n3,12,1\n",
        ("file,time,angle_rad,angle_deg,note\np1.tif,12:00:01,0,-0.5,\np2.tif,12:00:02,0,0,\"a, "
         "b\"\np3.tif,12:00:03,0,1.25\np4.tif,12:00:04,0,12,\n"),
        "# time angle (deg) current\n9 -0.5 80\n8 0 80\n7 1.25 81\n6 12 80\n",
        "view;angle;current\n;deg;mA\n1;-0.5;8\n2;0;8\n3;1.25;8\n4;12;8\nTotal;12.75;32\n",
        "p1.tif -0.5\np2.tif 0\np3.tif 1.25\np4.tif 12\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 1, "-0.5 0 1.25 12");
}

static void a_lone_comma_is_judged_by_the_whole_column(void **state)
{
    (void)state;
    check_table("0,0\n0,5\n1,0\n1,5\n", 1, "0 0.5 1 1.5");
    check_table("0,5\n1,5\n2,5\n", 1, "0.5 1.5 2.5");
    check_table("0,000\n1,003\n2,006\n", 1, "0 1.003 2.006");
    check_table("1,0\n2,90\n3,180\n4,270\n", 1, "0 90 180 270");
    check_table("index,angle\n0,0\n1,1\n2,2\n", 1, "0 1 2");
    check_table("angle,view\n0,1\n90,2\n180,3\n", 1, "0 90 180");
    check_table("Angle, degrees\n0,0\n1,2\n2,4\n4,0\n", 1, "0 1.2 2.4 4");
    check_table("Voxels of 3,5 um\n1,0\n2,90\n3,180\n", 1, "0 90 180");
    check_table("# angle,current\n0,80\n2,81\n4,80\n", 1, "0 2 4");
    check_table("1 0,5\n2 1,0\n3 1,5\n", 1, "0.5 1 1.5");
    check_table("1;0,5;cold,dry\n2;1,0;ok\n3;1,5;ok\n", 1, "0.5 1 1.5");
    check_table("1,90\n2,0\n3,270\n", 1, "90 0 270");
    check_table("1 0,53\n2 1,48\n3 2,51\n", 1, "0.53 1.48 2.51");
    check_table("0,5,\n1,0,\n1,5,\n", 1, "0.5 1 1.5");
    check_table("view 1,6\nview 2,8\nview 3,10\n", 1, "6 8 10");
    check_table("file, angle\nview 1,6\nview 2,8\nview 3,10\n", 1, "6 8 10");
    check_table("Scan A,day two\n0,003\n1,001\n2,004\n", 1, "0.003 1.001 2.004");
    check_table("view,rotation\n1,0\n2,90\n3,180\n", 1, "0 90 180");
    check_table("12,4\n13,3\n14,4\n15,3\n", 1, "12.4 13.3 14.4 15.3");
    check_table("12,345\n13,348\n14,350\n", 1, "!may be one number");
    check_table("0,0\n1,1\n2,2\n", 1, "!line 1: \"0,0\" may be one number");
    check_table("12,503\n13,498\n14,501\n", 1, "12.503 13.498 14.501");
    check_table("1,53\n2,18\n3,91\n", 1, "!line 1: \"1,53\" may be one number");
    check_table("view 1,53\nview 2,18\nview 3,91\n", 1, "!line 1: \"1,53\" may be one number");
    check_table("view 1,0\nview 2,2\nview 4,6\n", 1, "!may be one number");
    check_table("12:00:01,0\n12:00:03,2\n12:00:05,4\n", 1, "!nothing says which is the angle");
    check_table("0,1\n90,2\n180,3\n", 1, "!may be one number");
}

static void other_columns_do_not_change_the_separator(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "file,angle\nview 1,0\nview 2,2\nview 3,4\n",
        "view 1, 0\nview 2, 2\nview 3, 4\n",
        "view 1,0.0\nview 2,2.0\nview 3,4.0\n",
        "p_7,0\np_9,2\np_8,4\n",
        "angle,file\n0,1 a.tif\n2,2 a.tif\n4,3 a.tif\n",
        "time,angle_deg\n12:00:01,0\n12:00:02,2\n12:00:03,4\n",
        "date,angle\n2024-05-01 12:00:07,0\n2024-05-01 12:00:09,2\n2024-05-01 12:00:11,4\n",
        "uA,angle_deg,file,index\n12.5,0.000,view 1,1\n12.5,2.000,view 2,2\n12.5,4.000,view 3,3\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 1, "0 2 4");
}

static void refuses_rather_than_guesses(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "!holds no numbers"},
        {"angle\n", "!holds no numbers"},
        {"nan\n1\n2\n", "!line 1: \"nan\""},
        {"0\n\n1e999\n2\n", "!line 3: \"1e999\""},
        {"0\n1\nskipped\n3\n", "!line 3: \"skipped\""},
        {"0\n1\n#N/A\n3\n", "!line 3: \"#N/A\""},
        {"0\n1\n2.5.1\n", "!line 3: \"2.5.1\""},
        {"[0. 1. ... 358. 359.]", "!line 1: \"...\""},
        {"view,angle\n1,0.5\n2,\n3,1.5\n", "!line 3"},
        {"view,angle\n1,0.5\n2,1.0\n3,NaN\n", "!line 4: \"NaN\""},
        {"1 0.5\n2\n3 1.5\n", "!line 2 has 1 numbers"},
        {"0.5 80 1\n1.0 80 2\n", "!nothing says which is the angle"},
        {"0 80\n1 80\n2 80\n", "!nothing says which is the angle"},
        {"set angle,real angle\n0,0.1\n1,1.1\n", "!both \"set angle\" and \"real angle\""},
        {"view,angle\n1,n/a\n2,1.0\n3,1.5\n", "!line 2: \"n/a\""},
        {"view,angle\n1,(0.5)\n2,1.0\n3,1.5\n", "!line 2: \"(0.5)\""},
        {"view,angle\n1,\n2,\n", "!line 2 has 1 values"},
        {"Angles of the scan, day two\n1,0.5\n2,1.0\n", "!looks like an index"},
        {"Angle list\n1 0.5\n2 1.0\n", "!looks like an index"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_table(cases[i][0], 1, cases[i][1]);
}

static void reads_twelve_numbers_a_view(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "# source, middle, steps\n1 2 3 4 5 6 7 8 9 0 1 -2.5\n2 2 3 4 5 6 7 8 9 0 1 2\n",
        "n,a,b,c,d,e,f,g,h,i,j,k,l\n0,1,2,3,4,5,6,7,8,9,0,1,-2.5\n1,2,2,3,4,5,6,7,8,9,0,1,2\n",
        "1;2;3;4;5;6;7;8;9;0;1;-2,5\n2;2;3;4;5;6;7;8;9;0;1;2\n",
        "1 2 3 4\n5 6 7 8\n9 0 1 -2.5\n\n# view 2\n2 2 3 4\n5 6 7 8\n9 0 1 2\n",
        "[[[ 1.  2.  3.  4.]\n  [ 5.  6.  7.  8.]\n  [ 9.  0.  1. -2.5]]\n\n [[2 2 3 4]\n  [5 6 7 8]\n  [9 0 "
        "1 2]]]\n",
        "array([[1., 2., 3., 4., 5., 6., 7.,\n  8., 9., 0., 1., -2.5],\n [2, 2, 3, 4, 5, 6, 7,\n  8, 9, 0, "
        "1, 2]])\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        check_table(texts[i], 12, "1 2 3 4 5 6 7 8 9 0 1 -2.5 2 2 3 4 5 6 7 8 9 0 1 2");
    check_table("1 2 3 4 5 6 7 8 9 0 1\n1 2 3 4 5 6 7 8 9 0 1 2 3\n", 12, "!line 1: found 11 numbers");
    check_table("1 2 3 4\n5 6 7 8\n9 0 1 2\n1 2 3 4\n", 12, "!line 4: found 4 numbers");
    check_table("5 2 3 4 5 6 7 8 9 0 1 2 3\n5 2 3 4 5 6 7 8 9 0 1 2 3\n", 12, "!line 1: found 13 numbers");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_angles_as_people_save_them),
        scratch_test(a_lone_comma_is_judged_by_the_whole_column),
        scratch_test(other_columns_do_not_change_the_separator),
        scratch_test(refuses_rather_than_guesses),
        scratch_test(reads_twelve_numbers_a_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
